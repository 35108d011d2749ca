"""Reads S3 through botocore, which s3fs is built on. It starts sooner than s3fs, and shows the headers of a failure."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar
from urllib.parse import unquote_plus
from xml.etree import ElementTree

import botocore.session
import urllib3
from botocore import UNSIGNED, exceptions
from botocore.config import Config

from cluster.errors import Unreadable
from cluster.inputs.filesystems.stores import base
from cluster.inputs.filesystems.stores.base import RemoteObject, RequestFailed, retrying
from cluster.inputs.filesystems.urls import store_name

T = TypeVar("T")

S3FS_TRIES = 11  # its pauses then add up to most of a minute

_PASSING = (exceptions.HTTPClientError, exceptions.IncompleteReadError, urllib3.exceptions.HTTPError)
_lock = threading.Lock()


def stat(url: str) -> RemoteObject:
    def head(client: Any, bucket: str, key: str) -> RemoteObject:
        answer = client.head_object(Bucket=bucket, Key=key)
        return RemoteObject(url, answer["ContentLength"], answer["ETag"].strip('"'))

    return _call(url, head)


def listing(prefix: str) -> Iterator[RemoteObject]:
    def next_page(client: Any, bucket: str, key: str) -> tuple[list[tuple[str, int, str]], dict[str, str]]:
        page = client.list_objects_v2(Bucket=bucket, Prefix=key, **after)
        return page["Objects"], {"ContinuationToken": page["NextContinuationToken"]} if page["IsTruncated"] else {}

    root, after = store_name(prefix), dict[str, str]()
    while True:
        objects, after = _call(prefix, next_page)
        yield from (RemoteObject(f"{root}/{key}", size, tag) for key, size, tag in objects)
        if not after:
            return


def fetch(url: str, start: int, stop: int) -> tuple[bytes, str | None]:
    def get(client: Any, bucket: str, key: str) -> tuple[bytes, str]:
        answer = client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{stop - 1}")
        return answer["Body"].read(), answer["ETag"].strip('"')

    return _call(url, get)


def file_system(url: str) -> tuple[Any, str]:
    """As `remote.fsspec_for`. By itself, s3fs gives up on a 500 or a refused connection within a second."""
    import fsspec
    import s3fs

    is_anonymous = _call(url, lambda client, bucket, key: client.meta.config.signature_version is UNSIGNED)
    system, path = fsspec.url_to_fs(url, use_listings_cache=False, anon=is_anonymous)
    system.retries = S3FS_TRIES
    s3fs.set_custom_error_handler(_may_pass)
    return system, path


def _may_pass(error: Exception) -> bool:
    if isinstance(error, exceptions.ClientError):
        return bool(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) >= 500)
    return isinstance(error, exceptions.ConnectionError)


def _call(url: str, request: Callable[[Any, str, str], T]) -> T:
    bucket, _, key = url.removeprefix("s3://").partition("/")

    def once() -> T:
        try:
            with _lock:
                client = _client(os.getpid(), *(os.environ[name] for name in os.environ if name.startswith("AWS_")))
            return request(client, bucket, key)
        except exceptions.ClientError as error:
            code, answer = error.response.get("Error", {}).get("Code", ""), error.response["ResponseMetadata"]
            status = {"RequestTimeout": 408, "ExpiredToken": 403}.get(code, answer["HTTPStatusCode"])
            cause = code if code.isalpha() else f"HTTP {status}"
            raise RequestFailed(cause, status, answer["HTTPHeaders"].get("retry-after")) from None
        except (*_PASSING, exceptions.ConnectionError, ElementTree.ParseError) as error:
            connected = not isinstance(error, exceptions.ConnectionError)
            raise RequestFailed(type(error).__name__, connected=connected) from None
        except KeyError as error:
            raise Unreadable(f"its server does not answer as S3 does (no {error}); check AWS_ENDPOINT_URL") from None
        except exceptions.ParamValidationError:
            raise RequestFailed("no bucket can have this name", 400) from None
        except (exceptions.BotoCoreError, ValueError) as error:
            raise Unreadable(f"the AWS settings can't be used ({type(error).__name__}); correct them") from None

    return retrying(url, once)


@lru_cache(maxsize=1)
def _client(*process_and_settings: object) -> Any:
    session = botocore.session.get_session()
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,
        retries={"total_max_attempts": 1},
        max_pool_connections=base.CONNECTIONS,
        connect_timeout=base.CONNECT_TIMEOUT,
        read_timeout=base.READ_TIMEOUT,
        response_checksum_validation="when_required",  # a checksum is of the whole object, never of a range
    )
    client = session.create_client("s3", config=config)
    client.meta.events.register("before-parse.s3.ListObjectsV2", _take_objects)
    return client


def _take_objects(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    """Parses the objects in a page of a listing, in place of botocore, which takes ten times as long."""
    if response_dict["status_code"] != 200:
        return
    page = ElementTree.fromstring(response_dict["body"])
    space = page.tag[: page.tag.find("}") + 1]
    key, size, tag, contents = (space + name for name in ("Key", "Size", "ETag", "Contents"))
    decoded = unquote_plus if page.findtext(space + "EncodingType") == "url" else str
    customized_response_dict["Objects"] = [
        (decoded(each.findtext(key, "")), int(each.findtext(size, "")), each.findtext(tag, "").strip('"'))
        for each in page.findall(contents)
    ]
    page[:] = [each for each in page if each.tag != contents]
    response_dict["body"] = ElementTree.tostring(page)
