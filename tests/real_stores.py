"""Reads and writes real servers on loopback, for `make stores`: SeaweedFS's S3 over TLS, and Azurite.

A server is skipped unless its program is on PATH: `weed` is conda-forge's seaweedfs, and `azurite-blob` npm's azurite.
"""

import base64
import gzip
import io
import json
import random
import shutil
import socket
import subprocess
from collections import Counter
from typing import Any, NamedTuple

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.harness import free_port, until
from tests.support.scenes import Hold
from tests.support.stores import KEY, SECRET, WebStore, environment

pytestmark = pytest.mark.timeout(900)

_chance = random.Random(0)
LINES = [" ".join(_chance.randbytes(50).hex() for _ in range(20)) for _ in range(5000)]
TEXT = "\n".join(LINES).encode()  # 10 MB of distinct words, so that an output is uploaded in several parts
COUNTS = Counter(TEXT.decode().split())


class Bucket(NamedTuple):
    """A new bucket, with functions that reach it by the store's own client."""

    url: str
    put: Any
    objects: Any


def program(name):
    return shutil.which(name) or pytest.skip(f"this needs {name} on PATH")


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def google_environment(endpoint):
    """Leads gcsfs to one server, with no login, and keeps it from asking Google or a metadata server anything."""
    return {
        "STORAGE_EMULATOR_HOST": endpoint,
        "FSSPEC_GS_TOKEN": "anon",
        "NO_GCE_CHECK": "true",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "no_proxy": "127.0.0.1",
    }


def seaweed(shell, monkeypatch):
    weed, folder = program("weed"), shell.folder / ".weed"
    folder.mkdir()
    key, certificate, logins = folder / "key.pem", folder / "certificate.pem", folder / "logins.json"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    login = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    logins.write_text(json.dumps({"identities": [login]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    settings = {
        **ports,
        "ip": "127.0.0.1",
        "dir": folder,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 200,
        "volume.max": 40,
        "s3.port.iceberg": 0,
        "s3.config": logins,
        "s3.key.file": key,
        "s3.cert.file": certificate,
    }
    shell.start(weed, "server", "-s3", *(f"-{name}={value}" for name, value in settings.items()))
    until(lambda: listens(ports["s3.port"]), seconds=300)
    for name, value in (environment(f"https://127.0.0.1:{ports['s3.port']}") | {"AWS_CA_BUNDLE": certificate}).items():
        monkeypatch.setenv(name, str(value))
    bucket = boto3.Session().resource("s3").create_bucket(Bucket="bucket")

    def put(name, content, encoding=None):
        bucket.put_object(Key=name, Body=content, **{"ContentEncoding": encoding} if encoding else {})

    return Bucket("s3://bucket", put, lambda: {each.key: each.get()["Body"].read() for each in bucket.objects.all()})


def azurite(shell, monkeypatch):
    server, blobs = program("azurite-blob"), pytest.importorskip("azure.storage.blob")
    port, key = free_port(), base64.b64encode(SECRET.encode()).decode()
    options = ["--blobHost", "127.0.0.1", "--blobPort", port, "--inMemoryPersistence", "--skipApiVersionCheck"]
    shell.start(server, *options, "--disableTelemetry", "--silent", env={"AZURITE_ACCOUNTS": f"test:{key}"})
    until(lambda: listens(port), seconds=300)
    login = f"AccountName=test;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/test"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", login)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    container = blobs.BlobServiceClient.from_connection_string(login).create_container("bucket")

    def put(name, content, encoding=None):
        container.upload_blob(name, content, content_settings=blobs.ContentSettings(content_encoding=encoding))

    def objects():
        return {name: container.download_blob(name, decompress=False).readall() for name in container.list_blob_names()}

    return Bucket("az://bucket", put, objects)


@pytest.fixture(params=[seaweed, azurite])
def real(request, shell, monkeypatch):
    return request.param(shell, monkeypatch)


def test_gcsfs_reads_an_object_whose_encoding_is_gzip(shell):
    """The server answers as Google's documents: with the stored bytes if the client accepts gzip, or else unpacked."""

    def answer(seen):
        if seen.query.get("alt") != "media":
            details = {"name": "a.txt", "bucket": "bucket", "size": str(len(packed)), "generation": "1"}
            return 200, {}, json.dumps(details if seen.path.endswith("/a.txt") else {"items": []}).encode()
        if "gzip" not in seen.headers.get("Accept-Encoding", ""):
            return 200, {}, TEXT
        start, last = map(int, seen.headers["Range"].removeprefix("bytes=").split("-"))
        return 206, {"Content-Encoding": "gzip"}, packed[start : last + 1]

    pytest.importorskip("gcsfs")
    packed = gzip.compress(TEXT, 1)
    with WebStore() as store:
        store.fault = answer
        done = shell.run("submit", "gs://bucket/a.txt", "--local", env=google_environment(store.url))
    assert counts_in(done.stdout) == COUNTS


def counts_in(tsv):
    return {key: int(count) for key, count in (line.split("\t") for line in tsv.splitlines())}


def test_reading_outputs_and_the_scratch(real, shell, server):
    def submit(*arguments, status=0):
        return shell.run("submit", *arguments, "--url", server.url, status=status)

    def under(prefix):
        return {name: content for name, content in real.objects().items() if name.startswith(prefix)}

    url, hold = real.url, Hold(shell, "reduce starting")
    pq.write_table(pa.table({"text": LINES[:1000]}), parquet := io.BytesIO(), row_group_size=100)
    real.put("d/a b+é%41.txt", "\n".join(LINES[2000:]).encode())
    real.put("d/[x]/b.parquet", parquet.getvalue())
    real.put("d/packed.txt", gzip.compress("\n".join(LINES[1000:2000]).encode()), encoding="gzip")
    real.put("d/empty.txt", b"")
    real.put("s1/theirs", b"")
    (shell.folder / "copy.txt").write_bytes(TEXT)
    worker = server.worker()

    assert counts_in(submit(f"{url}/d", "-m", "3").stdout) == COUNTS
    assert counts_in(submit(f"{url}/d/p*.txt", f"{url}/d/empty.txt").stdout) == Counter(
        " ".join(LINES[1000:2000]).split()
    )
    assert "no such object" in submit(f"{url}/d/absent.txt", status=1).stderr

    real.put("[o]ut.tsv", b"earlier\t1\n")
    submit("copy.txt", "-o", f"{url}/[o]ut.tsv")
    assert counts_in(real.objects()["[o]ut.tsv"].decode()) == COUNTS

    for reducers in 3, 2:
        submit("copy.txt", "-r", reducers, "-o", f"{url}/[p]arts/")
    parts = under("[p]arts/")
    assert parts.pop("[p]arts/_SUCCESS") == b"" and len(parts) == 2
    table = pa.concat_tables(pq.read_table(io.BytesIO(content)) for content in parts.values())
    assert dict(zip(*table.to_pydict().values(), strict=True)) == COUNTS

    worker.terminate()
    worker.wait()
    server.worker(env=hold.env)
    server.redis.config_set("maxmemory", "8mb")
    job = shell.cluster("submit", "copy.txt", "-m", "3", "--url", server.url, "--scratch", f"{url}/s[1]")
    hold.reached()
    assert sum(map(len, under("s[1]/").values())) > len(TEXT) // 4
    hold.release()
    assert counts_in(shell.finish(job).stdout) == COUNTS
    assert list(under("s")) == ["s1/theirs"]
