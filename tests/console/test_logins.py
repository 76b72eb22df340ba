"""Accounts, sessions, tokens, and what guards every request."""

import socket

import pytest

from milter.console import sessions, throttle
from milter.console.app import PAGES
from milter.console.visit import local_path
from spam_model.store.console.accounts import Account
from tests.console.site import letter
from tests.control.site import done, run
from tests.support.console import PASSWORD, Client
from tests.support.store import store_at, stored_bytes

PATHS = [(page.method, page.path.format(id="ID")) for page in PAGES] + [("POST", "/logout")]


@pytest.fixture
def clock(monkeypatch):
    now = [1e9]
    monkeypatch.setattr("time.time", lambda: now[0])
    return now


def test_no_page_is_open_and_the_login_says_how_to_make_an_account(console):
    client = Client(console.port)
    for method, path in PATHS:
        answer = client.send(method, path)
        assert answer.status == 303 and answer.headers["Location"].startswith("/login"), path
    page = client.get("/login")
    assert "postsift console account add" in page.text and not page.css("input")
    console.account("add", "Ann")
    assert client.log_in("ann", "").status == client.log_in("admin", "admin").status == 403
    assert "Overview" in client.log_in(" ANN ").text


@pytest.mark.sqlite
def test_every_change_needs_the_sessions_own_token(site, console):
    client, other = console.client("ann"), console.client("bob")
    form = {"id": site.receive(letter("Keep")), "do": "release", "entry": "a.example"}
    for path in (path for method, path in PATHS if method == "POST"):
        for token in ("", "é", other.token):
            assert client.post(path, csrf=token, **form).status == 403, path
    assert not site.delivered() and not site.store.audit_log.newest(1, 0, None)
    stranger = Client(console.port)
    assert stranger.post("/login", csrf="", name="ann", password=PASSWORD).status == 403


def test_a_session_ends_with_a_logout_a_new_password_or_its_account(console):
    for end in (["logout"], ["password", "ann"], ["remove", "ann"]):
        client = console.client("ann")
        cookies = dict(client.cookies)
        client.post("/logout") if end == ["logout"] else console.account(*end)
        client.cookies = cookies
        assert client.get("/messages").status == 303


@pytest.mark.parametrize(("pause", "pages"), [(sessions.IDLE_SECONDS + 1, 0), (3599, 12)])
def test_a_session_expires(clock, pause, pages):
    table = sessions.Sessions()
    token, opened = table.begin(Account("ann", (), "", 0)).token, -1
    while table.find(token):
        opened += 1
        clock[0] += pause
    assert opened == pages


@pytest.mark.sqlite
def test_failed_logins_are_slowed(console):
    console.account("add", "ann")
    client = Client(console.port)
    answers = [client.log_in("ann", f"guess {number}") for number in range(8)]
    assert [each.status for each in answers[:3]] == [403] * 3
    assert "Try again in" in next(each for each in answers if each.status == 429).text
    assert "guess" not in console.log()


def test_the_wait_doubles_and_locks_no_known_client_out(clock):
    gate, waits = throttle.Throttle(), []
    assert not gate.attempt("ann", "192.0.2.1")
    gate.succeeded("ann", "192.0.2.1")
    for number in range(15):
        waits.append(wait := gate.attempt("ann", f"198.51.100.{number}"))
        clock[0] += wait
        assert not wait or not gate.attempt("ann", f"198.51.100.{number}")
    assert waits == [0, 0, 0, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900, 900, 900]
    assert not gate.attempt("ann", "192.0.2.1")


def test_one_client_cannot_try_many_names(clock):
    gate = throttle.Throttle()
    for number in range(throttle.FREE_FOR_A_CLIENT):
        assert not gate.attempt("own", "2001:db8::1")
        gate.succeeded("own", "2001:db8::1")
        assert not gate.attempt(f"name{number}", f"2001:db8::{number}")
    assert gate.attempt("another", "2001:db8::ffff") and not gate.attempt("another", "2001:db9::1")


@pytest.mark.sqlite
def test_only_our_own_host_names_are_answered(site, console):
    def status(host):
        return Client(console.port, Host=host).get("/login").status

    assert {status(each) for each in ("localhost:1", "LOCALHOST.", "[::1]:9", "127.0.0.1")} == {200}
    wrong = ("", "evil.example", "localhost.evil.example", "localhost:1@evil.example", "[::2]")
    assert {status(each) for each in (*wrong, "mx.example.org")} == {400}
    site.config.write_text('console_hosts = ["MX.example.org"]\n' + site.config.read_text())
    assert status("mx.example.org:443") == 200


@pytest.mark.sqlite
def test_every_answer_has_the_strict_policy(console):
    client = Client(console.port)
    answers = [client.get(path) for path in ("/", "/login", "/nothing", "/static/frame.css")]
    answers += [Client(console.port, Host="x").get("/"), console.client("ann").get("/")]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    assert answers[-1].headers["Cache-Control"] == "no-store"
    cookie = client.log_in("ann", follow=False).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie


@pytest.mark.parametrize(
    "path", ["//evil.example", "/\\evil", "https://evil", "/\t/evil", "/a\nb", ""]
)
def test_no_redirect_leaves_the_console(path):
    assert local_path(path) == "/" and local_path("/messages?q=a%20b") == "/messages?q=a%20b"


@pytest.mark.sqlite
def test_a_body_that_is_too_large_or_broken_is_refused_before_it_is_read(console):
    client = console.client("ann")
    for path, length in (("/login", 20_000), ("/lists/add", 1 << 20), ("/test", 26 << 20)):
        assert client.send("POST", path, **{"Content-Length": str(length)}).status == 413
    assert client.send("POST", "/test", iter([b"a=b"])).status == 411
    for kind in ("multipart/form-data", "multipart/form-data; boundary=x; charset=none", "a/b"):
        assert client.send("POST", "/test", b"\xff--x\r\n:", **{"Content-Type": kind}).status in (
            400,
            403,
        )
    with socket.create_connection(("127.0.0.1", console.port)) as hung_up:
        head = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 9"
        hung_up.sendall(f"POST /login HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\na".encode())
    assert client.get("/").status == 200


def test_accounts_are_made_listed_and_backed_up(site, tmp_path):
    account = ("console", "account")
    done(site, *account, "add", "ann", "--domain", "Bücher.example", stdin=f"\ufeff{PASSWORD}\r\n")
    assert "for xn--bcher-kva.example" in done(site, *account, "list")
    stored = stored_bytes(store_at(site.state))
    assert b"$argon2id$" in stored and PASSWORD.encode() not in stored
    done(site, "backup", tmp_path / "backup.zip")
    done(site, *account, "add", "bob", stdin=PASSWORD)
    assert run(site, "restore", tmp_path / "backup.zip").exit_code == 1
    done(site, "restore", "--force", tmp_path / "backup.zip")
    assert [each.name for each in site.store.accounts.all()] == ["ann"]


@pytest.mark.sqlite
@pytest.mark.parametrize(
    ("words", "password", "error"),
    [
        (["add", "ann"], "short", "10 to 1,000 characters"),
        (["add", "ann"], PASSWORD.encode("utf-16"), "UTF-8"),
        (["add", "a b"], PASSWORD, "no name for an account"),
        (["add", "ann", "--domain", "co.uk"], PASSWORD, "is not a domain"),
        (["add", "ann", "--domain", ""], PASSWORD, "--domain"),
        (["password", "ann"], PASSWORD, "has no account"),
    ],
)
def test_a_bad_account_is_refused(site, words, password, error):
    result = run(site, "console", "account", *words, stdin=password)
    assert result.exit_code == 1 and error in result.output and not site.store.accounts.all()
