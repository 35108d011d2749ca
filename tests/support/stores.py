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
from urllib.parse import parse_qsl, quote, unquote, urlsplit

KEY, SECRET = "dummy-key-id", "dummy-secret-key"
REPOSITORY = "datasets/owner/name"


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


class WebStore(ThreadingHTTPServer):
    """Serves `files` as /bucket/NAME, to a web client or to S3's, and as the hub's REPOSITORY.

    `fault` sees each request, and may answer with a status, a (status, headers), "drop" or "cut".
    """

    request_queue_size = 256

    def __init__(self, files=(), delay=0.0, page=1000):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.delay, self.page = dict(files), delay, page
        self.fault, self.ranges, self.lengths = lambda seen: None, True, True
        self.requests, self.sent, self.commits, self.names = [], [], {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        """A client may hang up on an answer that it does not need."""


def _tag(content):
    return f'"{hash(content) % 2**64:x}"'


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        store, parts = self.server, urlsplit(self.path)
        seen = Seen(unquote(parts.path), dict(parse_qsl(parts.query)), dict(self.headers), time.monotonic())
        store.requests.append(seen)
        time.sleep(store.delay)
        self.fault = store.fault(seen)
        if self.fault == "drop":
            self.close_connection = True
        elif self.fault not in (None, "cut"):
            self.answer(*(self.fault if isinstance(self.fault, tuple) else [self.fault]))
        elif "list-type" in seen.query:
            self.list_bucket(seen.query)
        elif seen.path.startswith(f"/api/{REPOSITORY}/revision/"):
            commit = hashlib.sha1(repr(store.files).encode()).hexdigest()
            store.commits[commit] = dict(store.files)
            self.answer(200, {}, json.dumps({"sha": commit}).encode())
        elif found := re.fullmatch(rf"/api/{REPOSITORY}/tree/(\w+)/?(.*)", seen.path):
            self.list_tree(store.commits[found[1]], found[2], int(seen.query.get("cursor", 0)), parts.path)
        elif found := re.fullmatch(rf"/{REPOSITORY}/resolve/(.*)", parts.path):
            self.answer(302, {"Location": f"/cdn/{found[1]}?signature=of-the-cdn"})
        elif found := re.fullmatch(r"/cdn/(\w+)/(.*)", seen.path):
            self.send_file(store.commits[found[1]].get(found[2]))
        else:
            self.send_file(store.files.get(seen.query.get("file") or seen.path.removeprefix("/bucket/")))

    do_HEAD = do_GET

    def list_bucket(self, query):
        store, prefix = self.server, query.get("prefix", "")
        if "continuation-token" not in query:
            store.names = sorted(store.files)
        start = int(query.get("continuation-token") or bisect_left(store.names, prefix))
        names = [name for name in store.names[start : start + store.page + 1] if name.startswith(prefix)]
        objects = "".join(
            f"<Contents><Key>{quote(name)}</Key><LastModified>2020-01-01T00:00:00.000Z</LastModified>"
            f"<ETag>{_tag(store.files[name])}</ETag><Size>{len(store.files[name])}</Size></Contents>"
            for name in names[: store.page]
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
        entries = [{"type": "file", "path": name, "size": len(files[name])} for name in names[start:stop]]
        link = {"Link": f'<{self.server.url}{path}?recursive=true&cursor={stop}>; rel="next"'}
        self.answer(200 if names else 404, link if stop < len(names) else {}, json.dumps(entries).encode())

    def send_file(self, content):
        if content is None:
            return self.answer(404)
        headers = {"ETag": _tag(content), "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if not (self.server.ranges and (wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")))):
            return self.answer(200, headers, content)
        start, stop = int(wanted[1]), min(int(wanted[2] or len(content)) + 1, len(content))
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
