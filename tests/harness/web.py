"""The controller's HTTP port, and a browser for it."""

import contextlib
import http.client
import json
from urllib.parse import urlsplit


class Web:
    """What the link that `ctl dashboard` prints gives access to."""

    def __init__(self, link, tls=None):
        self.link = link.strip()
        self.address = urlsplit(self.link).netloc
        self.key = self.link.split("#key=")[1]
        self._tls = tls

    def get(self, path, key=None, body=None):
        """Returns the status and the text."""
        if self._tls:
            connection = http.client.HTTPSConnection(self.address, timeout=60, context=self._tls)
        else:
            connection = http.client.HTTPConnection(self.address, timeout=60)
        with contextlib.closing(connection):
            headers = {"Authorization": f"Bearer {self.key if key is None else key}"}
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()

    def call(self, method, **request):
        return self.get(f"/api/{method}", body=json.dumps(request))

    def metrics(self):
        lines = self.get("/metrics")[1].splitlines()
        pairs = (line.removeprefix("muster_").split() for line in lines if line[0] != "#")
        return {name: float(value) for name, value in pairs}


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        yield browser
        browser.close()
