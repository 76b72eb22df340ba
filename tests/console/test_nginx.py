"""deploy/nginx/postsift-console.conf in a real nginx, in front of a real console."""

import http.client
import os
import socket
import ssl
import subprocess
from http.cookies import SimpleCookie
from pathlib import Path
from urllib.parse import urljoin

import pytest

from milter.console.app import PAGES
from milter.console.guard import WRONG_HOST
from milter.console.pages.testing import MAX_UPLOAD_BYTES
from tests.support.console import Client, Console
from tests.support.daemon import PATIENCE_SECONDS, Daemon, free_port, wait_until

SHIPPED = Path(__file__).parents[2] / "deploy/nginx/postsift-console.conf"
NAME = "console.example.test"
SOURCE = "127.0.0.2"
"""Not nginx's own address, which the console trusts."""
TERM = "privateperson"
# As Debian's own, it compresses pages, and its logs have whole addresses.
MAIN = """
daemon off;
{user}
pid nginx.pid;
error_log logs/error.log info;
events {{}}
http {{
    access_log logs/access.log;
    gzip on;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    include site.conf;
}}
"""


def second_loopback():
    """A container may have no IPv6."""
    try:
        with socket.create_server(("::1", 0), family=socket.AF_INET6):
            return "[::1]"
    except OSError:
        return "127.0.0.3"


class Nginx:
    def __init__(self, folder, console_port):
        self.folder, self.port, self.plain_port = folder, free_port(), free_port()
        self.certificate, key = folder / "certificate.pem", folder / "key.pem"
        options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ["-subj", f"/CN={NAME}", "-addext", f"subjectAltName=DNS:{NAME}"]
        command = ["openssl", *options.split(), *names, "-out", self.certificate, "-keyout", key]
        subprocess.run(command, check=True, capture_output=True)
        site = SHIPPED.read_text()
        for shipped, ours in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "listen 80": f"listen 127.0.0.1:{self.plain_port}",
            "[::]:443": f"{second_loopback()}:{self.port}",
            "[::]:80": f"{second_loopback()}:{self.plain_port}",
            "127.0.0.1:9726": f"127.0.0.1:{console_port}",
            "postsift.example.org": NAME,
            "/etc/ssl/certs/postsift-console.pem": self.certificate,
            "/etc/ssl/private/postsift-console.key": key,
            "/var/log/nginx": folder / "logs",
        }.items():
            assert shipped in site
            site = site.replace(shipped, str(ours))
        (folder / "logs").mkdir()
        (folder / "site.conf").write_text(site)
        # Root's workers would become nobody, who cannot enter the folder.
        (folder / "nginx.conf").write_text(MAIN.format(user="user root;" * (os.geteuid() == 0)))

    def __enter__(self):
        command = ["nginx", "-p", self.folder, "-c", "nginx.conf", "-e", "logs/error.log"]
        self.process = subprocess.Popen(command)
        wait_until(lambda: (self.folder / "nginx.pid").exists() or self.process.poll() is not None)
        assert self.process.poll() is None, self.logs()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)

    def logs(self):
        return "".join(path.read_text() for path in (self.folder / "logs").iterdir())


class Browser(Client):
    """It checks the certificate, and looks up no name."""

    def __init__(self, nginx, **headers):
        super().__init__(nginx.port, **headers)
        self.source = SOURCE
        self._tls = ssl.create_default_context(cafile=nginx.certificate)

    def connect(self):
        address, source = ("127.0.0.1", self.port), (self.source, 0)
        plain = socket.create_connection(address, PATIENCE_SECONDS, source)
        connection = http.client.HTTPConnection(NAME, self.port)
        connection.auto_open = False
        connection.sock = self._tls.wrap_socket(plain, server_hostname=NAME)
        return connection


@pytest.fixture(scope="module")
def console(require, tmp_path_factory):
    require("nginx", "openssl")
    config = f'dns = "off"\nconsole_hosts = ["{NAME}"]\n'
    with Console(Daemon(tmp_path_factory.mktemp("console"), config=config)) as console:
        assert console.account("add", "ann").returncode == 0
        yield console


@pytest.fixture
def nginx(console, tmp_path):
    with Nginx(tmp_path, console.port) as nginx:
        yield nginx


@pytest.fixture
def browser(nginx):
    browser = Browser(nginx)
    assert browser.log_in("ann").status == 200
    return browser


def test_nginx_has_nothing_to_warn_of(nginx):
    assert "[warn]" not in nginx.logs()


def test_a_login_gives_a_cookie_for_this_host_and_tls_only(nginx):
    browser = Browser(nginx, **{"X-Forwarded-Proto": "http"})
    answer = browser.log_in("ann", follow=False)
    cookie = SimpleCookie(answer.headers["Set-Cookie"])["__Host-postsift"]
    assert cookie["secure"] and cookie["httponly"]
    assert (cookie["path"], cookie["domain"]) == ("/", "")
    assert all(name.startswith("__Host-") for name in browser.cookies)
    assert browser.get("/messages").status == 200


@pytest.mark.parametrize(("path", "status"), [("/login", 200), ("/", 303), ("/nothing", 404)])
def test_every_answer_has_hsts_and_the_policy_and_is_not_compressed(nginx, path, status):
    answer = Browser(nginx).send("GET", path, **{"Accept-Encoding": "gzip"})
    assert answer.status == status
    assert answer.headers["Strict-Transport-Security"] == "max-age=31536000"
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    assert "Content-Encoding" not in answer.headers


def test_redirects_stay_on_https_and_on_the_port(nginx):
    browser, origin = Browser(nginx), f"https://{NAME}:{nginx.port}"
    answers = {
        "/login?next=%2Flists": browser.get("/lists"),
        "/": browser.log_in("ann", follow=False),
    }
    browser.get("/lists")
    answers["/lists"] = browser.post("/lists/add", follow=False, entry="a.example", list="block")
    answers["/login"] = browser.post("/logout", follow=False)
    for path, answer in answers.items():
        assert urljoin(origin, answer.headers["Location"]) == origin + path


def test_a_long_link_leads_to_the_login(nginx):
    assert Browser(nginx).get("/messages", q="é" * 600).status == 303


def test_port_80_only_redirects(nginx):
    answer = Client(nginx.plain_port, Host=NAME).get("/messages", q="ann")
    assert (answer.status, answer.headers["Location"]) == (301, f"https://{NAME}/messages?q=ann")


@pytest.mark.parametrize("forged", [None, "203.0.113.9"])
def test_a_change_is_recorded_with_the_real_address(browser, forged):
    if forged:
        browser.headers["X-Forwarded-For"] = forged
    entry = f"{'forged' if forged else 'plain'}@example.net"
    browser.post("/lists/add", entry=entry, list="block")
    (row,) = [row for row in browser.get("/audit").texts("tr") if entry in row]
    assert f"ann {SOURCE}" in row


def test_a_client_on_the_trusted_address_cannot_forge_one_either(browser):
    """Were the header added to, the console would skip 127.0.0.1 and believe the rest."""
    browser.source = "127.0.0.1"
    browser.headers["X-Forwarded-For"] = "203.0.113.9"
    browser.post("/lists/add", entry="local@example.net", list="block")
    (row,) = [row for row in browser.get("/audit").texts("tr") if "local@example.net" in row]
    assert "ann 127.0.0.1" in row


def test_a_name_that_is_not_in_console_hosts_is_refused(browser):
    answer = browser.send("GET", "/", Host=f"other.example.test:{browser.port}")
    assert (answer.status, answer.source) == (400, WRONG_HOST)


def test_the_largest_message_can_be_uploaded(browser):
    message = b"Subject: Large\r\n\r\n" + (b"word " * 15 + b"\r\n") * (MAX_UPLOAD_BYTES // 70)
    answer = browser.upload(message[:MAX_UPLOAD_BYTES])
    assert answer.status == 200 and answer.css(".outcome")


def test_nginx_refuses_just_what_the_console_would(browser):
    limit = max(page.max_bytes for page in PAGES)
    assert browser.send("POST", "/test", b"x" * limit).status == 403  # for its lack of a token
    answer = browser.send("POST", "/test", b"x" * (limit + 1))
    assert (answer.status, answer.texts("center")[-1]) == (413, "nginx")


def test_a_search_is_not_in_the_logs(nginx, browser):
    link = f"/messages?q={TERM}"
    browser.headers["Referer"] = referrer = f"https://{NAME}{link}"
    assert browser.get(link).status == 200
    assert Browser(nginx).get("/login", next=link).status == 200
    assert Client(nginx.plain_port, Host=NAME, Referer=referrer).get(link).status == 301
    assert browser.send("POST", link, **{"Content-Length": str(1 << 30)}).status == 413
    wait_until(lambda: '"POST /messages" 413' in nginx.logs())
    assert f"{SOURCE} [" in nginx.logs() and '"GET /messages" 200' in nginx.logs()
    assert TERM not in nginx.logs()


def test_nor_is_it_while_the_console_is_down(require, tmp_path):
    require("nginx", "openssl")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with Nginx(tmp_path, closed.getsockname()[1]) as nginx:
            assert Browser(nginx).get("/messages", q=TERM).status == 502
            wait_until(lambda: '"GET /messages" 502' in nginx.logs())
    assert TERM not in nginx.logs()
