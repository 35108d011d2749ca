"""Amazon S3, and the servers that answer as it does."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import botocore.session
import urllib3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.parsers import ResponseParserError

from cluster.errors import Unreadable
from cluster.inputs.filesystems.store import base
from cluster.inputs.filesystems.store.base import Page, RemoteObject, RequestFailed

TRIES_FOR_EACH_PART = 5  # of an upload, before all of it starts again

_PASSING = (exceptions.HTTPClientError, exceptions.IncompleteReadError, urllib3.exceptions.HTTPError)
_REFUSALS = {
    "NoSuchBucket": "there is no such bucket; check the URL, or make the bucket first",
    "InvalidObjectState": "it is archived, as in Glacier; restore it with `aws s3api restore-object`",
    "PreconditionFailed": "it exists, and these credentials may not read it; delete it, or choose another name",
}
_lock = threading.Lock()


def page(prefix: str, token: str) -> Page:
    with _request(prefix) as (client, bucket, key):
        if bucket.endswith("--x-s3"):  # a directory bucket lists whole folders only
            key = key[: key.rfind("/") + 1]
        answer = client.list_objects_v2(Bucket=bucket, Prefix=key, **{"ContinuationToken": token} if token else {})
        objects = [
            RemoteObject(f"s3://{bucket}/{each['Key']}", each["Size"], each.get("ETag", "").strip('"'))
            for each in answer.get("Contents", ())
        ]
        return objects, answer["NextContinuationToken"] if answer["IsTruncated"] else None


def read(url: str, start: int, stop: int) -> tuple[RemoteObject, bytes]:
    with _request(url) as (client, bucket, key):
        answer = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}")
        size, data = base.range_in(answer["ResponseMetadata"]["HTTPHeaders"], answer["Body"], start, stop)
        return RemoteObject(url, size, answer["ETag"].strip('"')), data


def put(url: str, path: str) -> None:
    with _request(url, TRIES_FOR_EACH_PART) as (client, bucket, key), _transfers(client) as transfers:
        transfers.upload(path, bucket, key).result()


def put_new(url: str, path: str) -> None:
    with open(path, "rb") as file, _request(url) as (client, bucket, key):
        client.put_object(Bucket=bucket, Key=key, Body=file, IfNoneMatch="*")


def move(url: str, target: str) -> None:
    with _request(url, TRIES_FOR_EACH_PART) as (client, bucket, key), _transfers(client) as transfers:
        transfers.copy({"Bucket": bucket, "Key": key}, *target.split("/", 3)[2:]).result()


def delete(url: str) -> None:
    with _request(url) as (client, bucket, key):
        client.delete_object(Bucket=bucket, Key=key)


def _transfers(client: Any) -> Any:
    """Sends large objects in parts of one size, as Cloudflare's R2 demands."""
    from s3transfer.manager import TransferManager

    return TransferManager(client)


@contextmanager
def _request(url: str, tries: int = 1) -> Iterator[tuple[Any, str, str]]:
    """Gives a client, and the URL's bucket and key. It translates the errors of the block."""
    bucket, _, key = url.removeprefix("s3://").partition("/")
    try:
        with _lock:
            client = _client(tries, os.getpid(), *(os.environ[name] for name in os.environ if name.startswith("AWS_")))
        yield client, bucket, key
    except exceptions.ClientError as error:
        code, answer = error.response.get("Error", {}).get("Code", ""), error.response["ResponseMetadata"]
        if code in _REFUSALS:
            raise Unreadable(_REFUSALS[code]) from None
        status = {"RequestTimeout": 408, "ExpiredToken": 403}.get(code, answer["HTTPStatusCode"])
        if status == 403 and client.meta.config.signature_version is UNSIGNED:
            raise RequestFailed("no credentials were found", status) from None
        cause = code if code.isalpha() else f"HTTP {status}"
        raise RequestFailed(cause, status, answer["HTTPHeaders"].get("retry-after")) from None
    except (*_PASSING, exceptions.ConnectionError, ResponseParserError) as error:
        raise RequestFailed(type(error).__name__, connected=not isinstance(error, exceptions.ConnectionError)) from None
    except KeyError as error:
        raise Unreadable(f"its server does not answer as S3 does (no {error}); check AWS_ENDPOINT_URL") from None
    except exceptions.ParamValidationError:
        raise RequestFailed("no bucket can have this name", 400) from None
    except (exceptions.BotoCoreError, ValueError) as error:
        raise Unreadable(f"the AWS settings can't be used ({type(error).__name__}); correct them") from None


@lru_cache(maxsize=2)
def _client(tries: int, *process_and_settings: object) -> Any:
    session = botocore.session.get_session()
    # No time is used, and parsing them would make a listing five times as slow.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,
        retries={"total_max_attempts": tries},
        max_pool_connections=base.CONNECTIONS,
        connect_timeout=base.CONNECT_TIMEOUT,
        read_timeout=base.READ_TIMEOUT,
        request_checksum_calculation="when_required",  # or it frames uploads, and some servers store the framing
        response_checksum_validation="when_required",  # a checksum is of the whole object, never of a range
    )
    client = session.create_client("s3", config=config)
    if os.environ.get("AWS_REQUEST_PAYER") == "requester":
        client.meta.events.register("before-call.s3", _agree_to_pay)
    return client


def _agree_to_pay(params: dict[str, Any], **_: Any) -> None:
    params["headers"]["x-amz-request-payer"] = "requester"
