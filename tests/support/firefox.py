"""Drives a stock Firefox through Marionette, its built-in WebDriver server. Playwright needs a Firefox of its own."""

import json
import socket
from contextlib import suppress

from tests.support.harness import until


class Refused(Exception):
    """Firefox answered a command with an error, such as that there is no such element."""


class Firefox:
    """It ends with the `shell`."""

    def __init__(self, shell, program):
        profile, self.downloads = shell.folder / ".firefox", shell.folder / ".downloads"
        profile.mkdir()
        self.downloads.mkdir()
        preferences = {
            "marionette.port": 0,
            "network.dns.disabled": True,  # with the next, so that it reaches only the test's servers
            "network.trr.mode": 5,
            "browser.download.folderList": 2,
            "browser.download.dir": str(self.downloads),
            "browser.download.alwaysOpenPanel": False,
        }
        lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
        (profile / "user.js").write_text("".join(lines))
        shell.start(program, "--headless", "--marionette", "--profile", profile, env={"HOME": str(profile)})
        port = profile / "MarionetteActivePort"
        port = until(lambda: port.exists() and port.read_text(), what="Firefox to listen")
        with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as connection:
            self._stream = connection.makefile("rwb")
        self._receive()
        self._ask("NewSession")

    def close(self):
        self._stream.close()

    def goto(self, address):
        self._ask("Navigate", url=address)

    def evaluate(self, expression):
        return self._ask("ExecuteScript", script=f"return {expression}", args=[], sandbox=None)["value"]

    def texts(self, selector):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map((one) => one.textContent.trim())")

    def click(self, selector):
        self._on_element(selector, "ElementClick")

    def type(self, selector, text):
        self._on_element(selector, "ElementSendKeys", text=text)

    def _on_element(self, selector, command, **parameters):
        def is_done():
            with suppress(Refused):
                [element] = self._ask("FindElement", using="css selector", value=selector)["value"].values()
                return self._ask(command, id=element, **parameters)

        until(is_done, what=selector)

    def _ask(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, answer = self._receive()
        if error:
            raise Refused(error["message"])
        return answer

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self._stream.read(int(length)))
