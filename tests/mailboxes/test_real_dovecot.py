"""IMAP, and the files that Dovecot itself writes."""

import os
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from spam_model.errors import PostsiftError
from spam_model.mailboxes import imap, read_paths
from spam_model.mailboxes.mail_root import find_folders
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.stored_mail import SEPARATOR_TIME, mail, mbox, never_skipped, read, subjects

DOVECOT_PACKAGES = ("dovecot-imapd",)
ANY_USER_NAME = "auth_username_chars ="
COMPRESSION = {"2.3": "mail_plugins = zlib", "2.4": "mail_plugins = mail_compress"}
MARKS = """
namespace inbox {
  mailbox Rubbish {
    auto = create
    special_use = \\Junk
  }
  mailbox Wichtig {
    special_use = \\Important
  }
}
"""


@pytest.fixture(scope="module")
def server(require, dovecot_version):
    require("openssl")
    lines = (COMPRESSION[dovecot_version], MARKS, ANY_USER_NAME)
    with Dovecot(*lines, version=dovecot_version, tls=True) as dovecot:
        with dovecot.login("bob") as client:
            client.create_folder("Büro")
            for folder in ("INBOX", "Rubbish", "Trash", "Büro"):
                client.append(folder, mail(folder), (), datetime.fromtimestamp(SEPARATOR_TIME, UTC))
            client.append("INBOX", mail("deleted"), ["\\Deleted"])
        yield dovecot


@pytest.fixture
def url(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.certificate))
    monkeypatch.setenv("POSTSIFT_IMAP_PASSWORD", PASSWORD)
    return f"imaps://bob@example.org@127.0.0.1:{server.tls_port}"


def save(server, user, message, *settings):
    options = [word for setting in settings for word in ("-o", setting)]
    server.run("doveadm", *options, "save", "-u", user, message=message)


def store_settings(server, driver, path):
    if server.version == "2.3":
        return [f"mail_location={driver}:{path}"]
    return [f"mail_driver={driver}", f"mail_path={path}"]


def test_an_account_is_read_by_class_and_left_unread(server, url):
    assert subjects(read(url)) == ["Büro", "INBOX", "Rubbish", "Trash"]
    assert subjects(read(url, "ham")) == ["Büro", "INBOX"]
    assert subjects(read(url, "spam")) == ["Rubbish"]
    with server.login("bob") as client:
        status = client.folder_status("INBOX", ["UNSEEN", "RECENT"])
    assert status == {b"UNSEEN": 2, b"RECENT": 2}


def test_a_view_is_no_ham_and_a_mark_holds_for_the_folders_below(server, url):
    with server.login("marks") as client:
        for folder in ("Wichtig", "Rubbish.2025", "Work"):
            client.create_folder(folder)
            client.append(folder, mail(folder))
    assert subjects(read(url.replace("bob", "marks"), "ham")) == ["Work"]
    assert subjects(read(url.replace("bob", "marks"), "spam")) == ["Rubbish.2025"]


@pytest.mark.parametrize("user", ["ann lee", "corp\\ann", 'a"b', "a(b){3}", "a%b", "zoë"])
def test_any_user_name_reaches_the_server_as_it_is(server, url, user):
    save(server, user, mail("mine"))
    assert subjects(read(url.replace("bob@example.org", quote(user, safe="")))) == ["mine"]


def test_a_server_that_takes_no_password_is_not_sent_one(server, url, monkeypatch):
    # On loopback Dovecot always allows passwords, so only its capabilities can say otherwise.
    line = "imap_capability = IMAP4rev1 LOGINDISABLED\nauth_mechanisms = login"
    with Dovecot(line, version=server.version, tls=True) as strict:
        monkeypatch.setenv("SSL_CERT_FILE", str(strict.certificate))
        with pytest.raises(PostsiftError, match="allows no login with a password"):
            read(f"imaps://bob@127.0.0.1:{strict.tls_port}")


def test_one_folder_is_read_over_starttls_with_a_password_file(server, url, tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes(f"{PASSWORD}\r\n".encode())
    monkeypatch.delenv("POSTSIFT_IMAP_PASSWORD")
    monkeypatch.setenv("POSTSIFT_IMAP_PASSWORD_FILE", str(tmp_path / "password"))
    [message] = read(f"imap://bob@127.0.0.1:{server.port}/B%C3%BCro")
    assert (message.raw, message.time) == (mail("Büro").replace(b"\n", b"\r\n"), SEPARATOR_TIME)


def test_batches_lose_only_the_message_that_the_server_cannot_read(server, url, monkeypatch):
    for name, value in {"BATCH_MESSAGES": 4, "BATCH_BYTES": 170, "SEARCH_MESSAGES": 5}.items():
        monkeypatch.setattr(imap, name, value)
    with server.login("ann") as client:
        client.multiappend("INBOX", [mail(number) for number in range(12)])
    for path in server.maildir("ann").glob("*/*"):
        if path.read_bytes() == mail(5):
            path.chmod(0)
    skipped = {}
    messages = read(url.replace("bob", "ann") + "/inbox", skipped=skipped.__setitem__)
    assert subjects(messages) == [str(number) for number in range(12) if number != 5]
    assert [source.rpartition(";")[2] for source in skipped] == ["UID=6"]


@pytest.mark.parametrize(
    ("old", "new", "environment", "words"),
    [
        ("", "", {"SSL_CERT_FILE": os.devnull}, "not trusted"),
        ("127.0.0.1", "localhost", {}, "not trusted"),
        ("", "", {"POSTSIFT_IMAP_PASSWORD": f"not {PASSWORD}"}, "Authentication failed.*check the"),
        ("", "", {"POSTSIFT_IMAP_PASSWORD": ""}, "no IMAP password"),
        ("@127", f":{PASSWORD}@127", {}, "password in an IMAP URL"),
        ("bob", "bob%0D%0Aa2%20LOGOUT", {}, "one line of text"),
        ("@example.org", f":{PASSWORD}/", {}, "must look like"),
        ("imaps://bob", f"pop3://bob:{PASSWORD}", {}, "pop3://"),
        ("/INBOX", "/Nowhere", {}, "no folder 'Nowhere'.*Rubbish"),
    ],
)
def test_imap_trouble_is_one_line_without_the_password(
    url, monkeypatch, old, new, environment, words
):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(PostsiftError, match=words) as caught:
        read_paths([f"{url}/INBOX".replace(old, new)], never_skipped)
    assert PASSWORD not in str(caught.value)
    assert "\n" not in str(caught.value)


def test_no_password_is_sent_without_tls(server, url):
    with (
        Dovecot(version=server.version) as plain,
        pytest.raises(PostsiftError, match="no STARTTLS"),
    ):
        read(f"imap://bob@127.0.0.1:{plain.port}")


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_mail_that_dovecot_compressed_is_unpacked(server, method):
    message = mail(method, "".join(f"line {number}\n" for number in range(40_000)))
    setting = "plugin/zlib_save" if server.version == "2.3" else "mail_compress_write_method"
    save(server, method, message, f"{setting}={method}")
    [stored] = read(server.maildir(method))
    assert stored.raw == message
    assert os.path.getsize(stored.source) < len(message) * 0.8  # noqa: PTH202


def test_an_mbox_that_dovecot_wrote_keeps_an_enclosed_mbox_whole(server):
    body = f"See:\n\n{mbox(mail('inner')).decode()}End.\n"
    for subject in "ab":
        save(server, "boxer", mail(subject, body), *store_settings(server, "mbox", "~/mail"))
    messages = read(server.home / "boxer/mail")
    assert subjects(messages) == ["a", "b"]
    assert all(message.raw.endswith(body.encode()) for message in messages)


@pytest.mark.parametrize("store", ["mdbox", "sdbox"])
def test_dbox_is_refused_by_name(server, store):
    save(server, store, mail("a"), *store_settings(server, store, f"~/{store}"))
    for attempt in (read, find_folders):
        with pytest.raises(PostsiftError, match=r"mdbox or sdbox.*doveadm"):
            attempt(server.home / store)
