"""A real `postsift console`, and a client that keeps its cookies and its token."""

import http.client
import re
import subprocess
from html import unescape
from http.cookies import SimpleCookie
from typing import NamedTuple
from urllib.parse import urlencode

from selectolax.lexbor import LexborHTMLParser

from tests.support.daemon import PATIENCE_SECONDS, POSTSIFT, free_port, wait_until

PASSWORD = "correct horse battery"
BOUNDARY = "a-boundary-that-no-test-message-has"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    source: str

    def css(self, selector):
        return LexborHTMLParser(self.source).css(selector)

    def texts(self, selector):
        return [" ".join(node.text().split()) for node in self.css(selector)]

    @property
    def text(self):
        return self.texts("main")[0]

    @property
    def ids(self):
        return [link.attrs["href"].rpartition("/")[2] for link in self.css("a.open")]


class Client:
    def __init__(self, port, **headers):
        self.port, self.headers = port, headers
        self.cookies, self.token = {}, ""

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE_SECONDS)

    def send(self, method, path, body=None, **headers):
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        connection = self.connect()
        try:
            connection.request(method, path, body, {"Cookie": cookies, **self.headers, **headers})
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read().decode())
        finally:
            connection.close()
        for cookie in answer.headers.get_all("Set-Cookie", ()):
            self.cookies |= {name: each.value for name, each in SimpleCookie(cookie).items()}
        if token := re.search(r'name="csrf" value="([^"]*)"', answer.source):
            self.token = unescape(token[1])
        return answer

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path)

    def post(self, path, *, follow=True, **fields):
        body = urlencode({"csrf": self.token} | fields, doseq=True)
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        answer = self.send("POST", path, body, **kind)
        return self.get(answer.headers["Location"]) if follow and answer.status == 303 else answer

    def upload(self, content, name="message.eml", **fields):
        parts = [(f'name="{k}"', v.encode()) for k, v in ({"csrf": self.token} | fields).items()]
        body = b"".join(
            f"--{BOUNDARY}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode()
            + value
            + b"\r\n"
            for head, value in [*parts, (f'name="file"; filename="{name}"', content)]
        )
        kind = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        return self.send("POST", "/test", body + f"--{BOUNDARY}--\r\n".encode(), **kind)

    def log_in(self, name, password=PASSWORD, **options):
        self.get("/login")
        return self.post("/login", name=name, password=password, **options)


class Console:
    """`place` has a config and a state folder, as a Daemon does."""

    def __init__(self, place, command=POSTSIFT):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [*command, "console", "--config", place.config, "--state", place.state]
        self._log = place.config.with_name("console.log")

    def __enter__(self):
        with self._log.open("wb") as log:
            command = [*self._command, "--listen", str(self.port)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: "is ready" in self.log() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(PATIENCE_SECONDS) == 0
        assert "Traceback" not in self.log(), self.log()

    def log(self):
        return self._log.read_text(errors="replace")

    def account(self, *words, password=PASSWORD):
        command = [*self._command, "account", *words]
        return subprocess.run(command, input=password, capture_output=True, text=True)

    def client(self, name, *domains):
        """Logged in, with an account that is made if need be."""
        self.account("add", name, *(f"--domain={each}" for each in domains))
        client = Client(self.port)
        assert client.log_in(name).status == 200
        return client
