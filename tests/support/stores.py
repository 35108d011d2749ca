"""Remote stores on loopback: moto's S3, and a web server that can fail, and that also answers as S3 and the hub do."""

import hashlib
import json
import os
import re
import socket
import threading
import time
from bisect import bisect_left
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

KEY, SECRET = "dummy-key-id", "dummy-secret-key"
REPOSITORY, HUB_BUCKET = "datasets/owner/name", "buckets/owner/name"
DIRECTORY_BUCKET = "bucket--use1-az4--x-s3"


def environment(endpoint):
    """Leads every store's library to one server, with dummy keys, and away from the user's own settings."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_REGION": "us-east-1",
        "HF_ENDPOINT": endpoint,
        "HF_TOKEN": SECRET,
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def moto_server():
    """Gives the endpoint of an S3 server."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


@contextmanager
def closed_endpoint():
    """Gives an endpoint that refuses connections, on a port that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


class Seen(NamedTuple):
    path: str
    query: dict
    headers: dict
    time: float
    method: str


class WebStore(ThreadingHTTPServer):
    """Serves `files` as /bucket/NAME, to a web client or to S3's, and as the hub's REPOSITORY and HUB_BUCKET.

    `fault` sees each request, and may answer with a status, a (status, headers), "drop" or "cut".
    `headers` are added to those of each file, and no range is longer than `longest`.
    """

    request_queue_size = 256

    def __init__(self, files=(), delay=0.0, page=1000):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.delay, self.page = dict(files), delay, page
        self.fault, self.ranges, self.lengths = lambda seen: None, True, True
        self.headers, self.longest, self.blobs = {}, 1 << 60, {}
        self.requests, self.sent, self.commits, self.names = [], [], {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up on an answer that it does not need."""


def s3_error(status, code):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


_SESSION = (
    b"<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>b</SecretAccessKey>"
    b"<SessionToken>c</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"
)


def _tag(content):
    return f'"{hash(content) % 2**64:x}"'


def _digest(content):
    return hashlib.sha256(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        store, parts = self.server, urlsplit(self.path)
        seen = Seen(
            unquote(parts.path), dict(parse_qsl(parts.query)), dict(self.headers), time.monotonic(), self.command
        )
        store.requests.append(seen)
        time.sleep(store.delay)
        self.fault = store.fault(seen)
        if self.fault == "drop":
            self.close_connection = True
        elif self.fault not in (None, "cut"):
            self.answer(*(self.fault if isinstance(self.fault, tuple) else [self.fault]))
        elif "session" in parts.query:
            self.answer(200, {}, _SESSION)
        elif "list-type" in seen.query:
            self.list_bucket(seen.query, is_directory=DIRECTORY_BUCKET in seen.path)
        elif seen.path.startswith(f"/api/{REPOSITORY}/revision/"):
            commit = hashlib.sha1(repr(store.files).encode()).hexdigest()
            store.commits[commit] = dict(store.files)
            self.answer(200, {}, json.dumps({"sha": commit}).encode())
        elif found := re.fullmatch(rf"/api/{REPOSITORY}/tree/(\w+)/?(.*)", seen.path):
            self.list_tree(store.commits[found[1]], found[2], int(seen.query.get("cursor", 0)), parts.path)
        elif found := re.fullmatch(rf"/api/{HUB_BUCKET}/tree/?(.*)", seen.path):
            self.list_tree(store.files, found[1], int(seen.query.get("cursor", 0)), parts.path)
        elif found := re.fullmatch(rf"/{REPOSITORY}/resolve/(\w+)/(.*)", seen.path):
            self.resolve(store.commits[found[1]].get(found[2]))
        elif found := re.fullmatch(rf"/{HUB_BUCKET}/resolve/(.*)", seen.path):
            self.resolve(store.files.get(found[1]))
        elif found := re.fullmatch(r"/cdn/(\w+)", seen.path):
            is_signed = seen.query["signed"] in ("any", self.headers["Range"])
            self.send_file(store.blobs[found[1]]) if is_signed else self.answer(403)
        else:
            self.send_file(store.files.get(seen.query.get("file") or seen.path.split("/", 2)[-1]))

    do_HEAD = do_GET

    def do_PUT(self):
        """Stores the body as it comes, framing and all, as some of S3's relatives do."""
        store, name = self.server, unquote(self.path).removeprefix("/bucket/")
        store.requests.append(seen := Seen(unquote(self.path), {}, dict(self.headers), time.monotonic(), "PUT"))
        body, self.fault = self.rfile.read(int(self.headers["Content-Length"])), None
        if fault := store.fault(seen):
            return self.answer(*fault)
        if name in store.files and self.headers["If-None-Match"] == "*":
            return self.answer(*s3_error(412, "PreconditionFailed"))
        store.files[name] = body
        return self.answer(200, {"ETag": _tag(body)})

    def resolve(self, content):
        """The hub signs a link for the range that was asked for, if any."""
        if content is None:
            return self.answer(404)
        self.server.blobs[digest := _digest(content)] = content
        link = f"/cdn/{digest}?{urlencode({'signed': self.headers.get('Range', 'any')})}"
        return self.answer(302, {"Location": link, "X-Xet-Hash": digest})

    def list_bucket(self, query, is_directory):
        store, prefix = self.server, query.get("prefix", "")
        if is_directory and prefix[-1:] not in "/":
            self.answer(*s3_error(400, "InvalidRequest"))
            return
        if "continuation-token" not in query:
            store.names = sorted(store.files)
        start = int(query.get("continuation-token") or bisect_left(store.names, prefix))
        names = [name for name in store.names[start : start + store.page + 1] if name.startswith(prefix)]
        objects = "".join(
            f"<Contents><Key>{quote(name)}</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified>"
            f"<ETag>{_tag(store.files[name])}</ETag><Size>{len(store.files[name])}</Size></Contents>"
            for name in sorted(names[: store.page], reverse=is_directory)
        )
        more, token = len(names) > store.page, f"<NextContinuationToken>{start + store.page}</NextContinuationToken>"
        page = (
            '<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><EncodingType>url</EncodingType>'
            f"<IsTruncated>{str(more).lower()}</IsTruncated>{objects}"
            f"{token if more else ''}</ListBucketResult>"
        )
        self.answer(200, {}, page.encode())

    def list_tree(self, files, folder, start, path):
        names = [name for name in sorted(files) if not folder or name.startswith(f"{folder}/")]
        stop = start + self.server.page
        entries = [
            {"type": "file", "path": name, "size": len(files[name]), "xetHash": _digest(files[name])}
            for name in names[start:stop]
        ]
        link = {"Link": f'<{self.server.url}{path}?recursive=true&cursor={stop}>; rel="next"'}
        self.answer(200 if names else 404, link if stop < len(names) else {}, json.dumps(entries).encode())

    def send_file(self, content):
        if content is None:
            return self.answer(404)
        headers = {"ETag": _tag(content), "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"} | self.server.headers
        if not (self.server.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")))):
            return self.answer(200, headers, content)
        start, stop = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
        stop = min(stop, start + self.server.longest)
        if start >= len(content):
            return self.answer(416)
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(content)}"
        return self.answer(206, headers, memoryview(content)[start:stop])

    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        ending = {"Content-Length": len(body)} if self.server.lengths else {"Connection": "close"}
        for name, value in {**dict(headers), **ending}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.fault == "cut":
            body, self.close_connection = body[: len(body) // 2], True
        if self.command != "HEAD":
            self.server.sent.append(len(body))
            self.wfile.write(body)

    def log_message(self, *_):
        pass
