"""Gmail and Microsoft 365, as small servers that answer like them, and a copy of Gmail on disk."""

import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager

import pytest

from spam_model.errors import PostsiftError
from tests.support.stored_mail import mail, mbox, read, subjects, write

PASSWORD = "correct-horse"
MICROSOFT = "The Microsoft Exchange IMAP4 service is ready."
GMAIL = "AUTH=PLAIN AUTH=XOAUTH2 X-GM-EXT-1"
# Each folder's marks, and the subject and labels of each message in it.
GMAIL_FOLDERS = {
    "INBOX": ("", {"question": ""}),
    "Club": ("", {"rota": r'"\\Important" 2026', "my reply": r'"\\Sent"', "begun": r"\Drafts"}),
    "[Gmail]": (r"\Noselect", {}),
    "[Gmail]/Alle Nachrichten": (r"\All", {"in all": ""}),
    "[Gmail]/Wichtig": (r"\Important", {"important": ""}),
    "[Gmail]/Markiert": (r"\Flagged", {"starred": ""}),
    "[Gmail]/Geplant": ("", {"scheduled": ""}),
    "[Gmail]/Spam": (r"\Junk", {"prize": ""}),
}


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(f"* OK {self.server.greeting}\r\n".encode())
        for line in map(bytes.decode, self.rfile):
            tag, _, command = line.strip().partition(" ")
            refusal = command.startswith("LOGIN") and self.server.refusal
            end = refusal.format(command=command) if refusal else "OK done"
            replies = [*(f"* {reply}" for reply in self.replies(command)), f"{tag} {end}", ""]
            self.wfile.write("\r\n".join(replies).encode())

    def replies(self, command):
        if command == "CAPABILITY":
            yield f"CAPABILITY IMAP4rev1 {self.server.capabilities}"
        elif command == "LOGOUT":
            yield "BYE"
        elif command.startswith("LIST"):
            yield from (
                f'LIST ({marks}) "/" "{name}"' for name, (marks, _) in GMAIL_FOLDERS.items()
            )
        elif command.startswith("EXAMINE"):
            self.messages = GMAIL_FOLDERS[command.split('"')[1]][1]
            yield from (f"{len(self.messages)} EXISTS", "OK [UIDVALIDITY 1] valid")
        elif command.startswith("UID SEARCH"):
            yield "SEARCH " + " ".join(str(uid + 1) for uid in range(len(self.messages)))
        elif command.startswith("UID FETCH"):
            for uid, (subject, labels) in enumerate(self.messages.items(), 1):
                raw = mail(subject).decode()
                asked = f"X-GM-LABELS ({labels}) " if "X-GM-LABELS" in command else ""
                yield f"{uid} FETCH (UID {uid} {asked}BODY[]<0> {{{len(raw)}}}\r\n{raw})"


@pytest.fixture
def provider(require, tmp_path, monkeypatch):
    require("openssl")
    pem = tmp_path / "server.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=imap -keyout - -out -"
    command += " -addext subjectAltName=IP:127.0.0.1"
    pem.write_bytes(subprocess.run(command.split(), check=True, capture_output=True).stdout)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(pem))
    monkeypatch.setenv("POSTSIFT_IMAP_PASSWORD", PASSWORD)

    @contextmanager
    def serving(capabilities, greeting="ready", refusal=None):
        with socketserver.TCPServer(("127.0.0.1", 0), Session) as server:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.capabilities, server.greeting, server.refusal = capabilities, greeting, refusal
            threading.Thread(target=server.serve_forever, args=(0.02,)).start()
            try:
                yield f"imaps://bob@127.0.0.1:{server.server_address[1]}"
            finally:
                server.shutdown()

    return serving


def test_gmails_views_and_the_users_own_replies_are_no_ham(provider):
    with provider(GMAIL) as url:
        assert subjects(read(url, "ham")) == ["rota", "question"]
        assert subjects(read(url, "spam")) == ["prize"]
        assert subjects(read(f"{url}/%5BGmail%5D/Wichtig", "ham")) == ["important"]


@pytest.mark.parametrize("place", ["[Gmail].sbd/{}", "[Google Mail]/{}", "[Gmail].{}"])
def test_gmails_views_are_no_ham_in_a_copy_on_disk_either(tmp_path, place):
    files = {place.format(name): mbox(mail(name)) for name in ("All Mail", "Wichtig", "Spam")}
    write(tmp_path, files | {name: mbox(mail(name)) for name in ("INBOX", "Important")})
    assert sorted(subjects(read(tmp_path, "ham"))) == ["INBOX", "Important"]
    assert subjects(read(tmp_path, "spam")) == ["Spam"]


@pytest.mark.parametrize(
    ("capabilities", "greeting", "refusal", "words"),
    [
        ("AUTH=PLAIN AUTH=XOAUTH2", MICROSOFT, "NO LOGIN failed.", "Microsoft 365 .* no login"),
        ("LOGINDISABLED AUTH=XOAUTH2", "ready", None, "allows no login with a password"),
        ("AUTH=PLAIN AUTH=NTLM", MICROSOFT, "NO LOGIN failed.", "check the user and password$"),
        (GMAIL, "ready", "NO [AUTHENTICATIONFAILED] Invalid", "wants an app password"),
        (GMAIL, "ready", "NO [ALERT] Turn IMAP on", "Turn IMAP on'; mend that on the server"),
        ("", "ready", "NO [UNAVAILABLE] Backend down", "try again later"),
        ("", "ready", "BAD What is {command}", "login refused; check"),
    ],
)
def test_a_refused_login_names_its_true_cause(provider, capabilities, greeting, refusal, words):
    with (
        provider(capabilities, greeting, refusal) as url,
        pytest.raises(PostsiftError, match=words) as caught,
    ):
        read(url)
    assert PASSWORD not in str(caught.value)
