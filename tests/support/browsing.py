"""A running `cluster dashboard`, and plain requests to it."""

import http.client
import signal
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from tests.support.harness import until


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


class Dashboard:
    def __init__(self, shell, *arguments, **options):
        self.process = shell.cluster("dashboard", *arguments, **options)
        until(lambda: self.process.out.read_text().endswith("\n") or self.process.poll() is not None, what="the link")
        assert self.process.poll() is None, self.process.err.read_text()
        self.link = self.process.out.read_text().strip()
        self.address, _, self.token = self.link.partition("/?token=")
        self.host = urlsplit(self.address).netloc
        self.credentials = {"X-Cluster-Token": self.token}

    def request(self, path, form=None, **headers):
        """With no credentials but those that are given."""
        connection = http.client.HTTPConnection(self.host, timeout=60)
        try:
            body = None if form is None else urlencode(form, doseq=True)
            connection.request("GET" if form is None else "POST", path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read().decode(errors="replace"))
        finally:
            connection.close()

    def end(self):
        """Ends it as Ctrl-C does, and returns what it said."""
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(60) == 130
        return self.process.err.read_text()

    def get(self, path):
        return self.request(path, **self.credentials)

    def post(self, action, **form):
        return self.request(f"/do/{action}", form, Origin=self.address, **self.credentials)
