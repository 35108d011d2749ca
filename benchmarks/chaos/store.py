"""An S3 store that can be made to fail. It listens only inside a run's own namespaces."""

import io
import logging
import os
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from benchmarks.chaos.hosts import SERVER_ADDRESS, Broken

PORT = 9000
INPUT, SCRATCH, OUTPUT = "s3://chaos/input/", "s3://chaos/scratch", "s3://chaos/output/"
# Half of the requests get a 503; all get a 500; half are carried out, but their answers are lost; all wait.
FAILURES = ("throttling", "errors", "lost answers", "hanging")
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{SERVER_ADDRESS}:{PORT}",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": SERVER_ADDRESS,
}


class FailingStore:
    """Serves a copy of a folder as INPUT, with moto. Processes that start later find it by their environment."""

    def __init__(self, folder: Path) -> None:
        from moto.moto_server.werkzeug_app import create_backend_app
        from moto.s3.models import s3_backends
        from werkzeug.serving import make_server

        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(ENVIRONMENT)
        self._app, self._objects = create_backend_app("s3"), s3_backends["123456789012"]["aws"]
        self._objects.create_bucket("chaos", "us-east-1")
        for path in folder.iterdir():
            self._objects.put_object("chaos", f"input/{path.name}", path.read_bytes())
        self._failure, self._until, self._chance = "", 0.0, random.Random(0)
        self._one_at_a_time = threading.Lock()
        self.figures: Counter[str] = Counter()
        logging.getLogger("werkzeug").disabled = True
        server = make_server(SERVER_ADDRESS, PORT, self._serve, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def fail(self, how: str, seconds: float) -> bool:
        """Returns False if it is failing already, or has only just recovered: no client outlasts endless failures."""
        if time.monotonic() < self._until + 1:
            return False
        self._failure, self._until = how, time.monotonic() + seconds
        return True

    def ranking(self) -> bytes:
        """Returns the rows of the parts in OUTPUT, as `submit` would print them."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._one_at_a_time:
            files = {key.name: key.value for key in self._objects.get_bucket("chaos").keys.values()}
        shown = {name: data for name, data in files.items() if name.startswith("output/") and "/." not in name}
        if shown.pop("output/_SUCCESS", None) is None:
            raise Broken("the output is not marked as complete")
        if not self.figures["files written to the scratch"]:
            raise Broken("nothing went to the scratch, so the run does not test it")
        self.figures["files left in the scratch or among the drafts"] = sum("/." in name for name in files)
        rows = [row for data in shown.values() for row in pq.read_table(pa.BufferReader(data)).to_pylist()]
        rows.sort(key=lambda row: (-row["count"], row["key"]))
        return "".join(f"{row['key']}\t{row['count']}\n" for row in rows).encode()

    def _serve(self, request: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        from werkzeug.wrappers import Request, Response

        received = Request(request)
        request["wsgi.input"] = io.BytesIO(received.get_data())  # a sender that is cut off must hold up nobody else
        failure = self._failure if time.monotonic() < self._until else ""
        if failure in ("throttling", "lost answers") and self._chance.random() < 0.5:
            failure = ""
        self.figures["store requests that met a failure"] += bool(failure)
        if failure == "hanging":
            time.sleep(max(0, self._until - time.monotonic()))
        if failure in ("throttling", "errors"):
            status, code = (503, "SlowDown") if failure == "throttling" else (500, "InternalError")
            return Response(f"<Error><Code>{code}</Code></Error>", status)(request, start_response)
        with self._one_at_a_time:
            answer = Response.from_app(self._app, request, buffered=True)
        if received.method == "PUT" and received.path.startswith("/chaos/scratch/") and "marker" not in received.path:
            self.figures["files written to the scratch"] += 1
        if failure == "lost answers":
            body = answer.get_data()
            if len(body) > 1:
                start_response(answer.status, list(answer.headers))(body[: len(body) // 2])
            request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionError  # which the server takes for a client that hung up
        return answer(request, start_response)
