"""Records what a release stores and scores, for the tests of later ones.

    python tests/released/record.py ARCHIVE.tar.xz

Run it with that release, and its train extra, first on the path. The archive holds the messages,
a state folder that the release made from them, and `recorded.json`. The text is model-written.
"""

import json
import random
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from email.message import EmailMessage
from email.utils import formatdate
from pathlib import Path

from spam_model.identity import message_key
from spam_model.reading import read_mail
from spam_model.scorer import Scorer

POSTSIFT = [sys.executable, "-P", "-m", "milter.cli"]
SENTENCES = {
    "ham": """Thanks for sending the draft so quickly|Can we move the review to Thursday morning
        |The boiler engineer is coming between nine and noon|I have booked the small meeting room
        |The build passes again after yesterday's change|Your order has left our warehouse
        |Der Termin am Montag passt mir gut|Please bring the signed minutes with you
        |Je vous envoie le compte rendu de la réunion|Grandma would like to see the photographs
        |The choir rehearses in the hall this week|Спасибо за вчерашнюю встречу
        |We counted the stock twice and the figures agree|明天的会议改到下午三点""",
    "spam": """You have been selected to receive a cash prize|Confirm your password within one day
        |Lose weight fast with this secret pill|Our late client left nine million dollars
        |Send your bank details to claim the funds|Your mailbox will be closed unless you act now
        |Sie haben einen Gutschein gewonnen|Double your bitcoin with no risk at all
        |Votre colis est bloqué, payez les frais|Cheap loans are approved in minutes
        |Click here for the lowest prices ever|Вы выиграли приз, получите деньги
        |This confidential offer ends at midnight|本公司长期代开各类发票""",
}
FORMS = ("plain", "base64", "quoted", "html", "alternative", "attachment", "forwarded")
USERS = (None, "ann@one.example", "bob@one.example", "eve@one.example", "joe@two.example", "sam")
CONFIG = 'trusted_users = ["chief@one.example"]\n'


def message(label, number, form=None, text=None, file_bytes=600):
    choose = random.Random(f"{label} {number}")
    sentences = [" ".join(each.split()) for each in SENTENCES[label].split("|")]
    domain = f"{label}{number % 23}.{'org' if label == 'ham' else 'top'}"
    link = f"https://www.{domain}/{number}"
    text = ". ".join(choose.sample(sentences, 7)) + "." if text is None else text
    mail = EmailMessage()
    mail["From"] = f"Sender {number % 23} <desk@{domain}>"
    mail["To"] = "ann@one.example"
    mail["Subject"] = choose.choice(sentences)
    mail["Date"] = formatdate(1_780_000_000 + 3600 * number)
    mail["Message-ID"] = f"<{label}.{number}@{domain}>"
    form = form or FORMS[number % len(FORMS)]
    html = f'<p><font color="#333333">{text}</font></p><a href="{link}">Read on</a>'
    if form == "html":
        mail.set_content(html, "html")
    elif form == "short":
        mail.replace_header("Subject", "Hello")
        mail.set_content("ok")
    else:
        encoding = {"base64": "base64", "quoted": "quoted-printable"}.get(form)
        mail.set_content(f"{text}\nFrom the desk\n{link}\n", cte=encoding)
    if form == "alternative":
        mail.add_alternative(html, "html")
    elif form == "attachment":
        # Dull bytes keep the archive small.
        content = (choose.randbytes(300) * file_bytes)[:file_bytes]
        mail.add_attachment(content, "application", "pdf", filename=f"file{number}.pdf")
        mail.add_attachment(f"See {link}/notes", filename="notes.txt")
    elif form == "forwarded":
        earlier = EmailMessage()
        earlier["Subject"] = "Earlier"
        earlier.set_content(text)
        mail.add_attachment(earlier)
    if mail.is_multipart():
        mail.set_boundary(f"edge-{number}")
    return mail.as_bytes()


def messages():
    made = {f"{label}-{n:03}": message(label, n) for label in SENTENCES for n in range(150)}
    rota = " ".join(SENTENCES["ham"].split("|")[:6])
    for n in range(200, 212):
        made[f"campaign-{n}"] = message("ham", n, "plain", f"Issue {n}. {rota}")
    made["large-file"] = message("ham", 300, "attachment", file_bytes=400_000)
    made["large-text"] = message("spam", 301, "plain", "\n".join(map(hex, range(60_000))))
    made["large-crlf"] = message("ham", 302, "attachment", file_bytes=300_000)
    made["large-crlf"] = made["large-crlf"].replace(b"\n", b"\r\n")
    made["short"] = message("ham", 303, "short")
    made["tagged"] = message("spam", 304, "plain").replace(b"Subject: ", b"Subject: [SPAM] ")
    return made


def corrections():
    """(user, label, the names of the messages)"""
    yield None, "spam", ["ham-100", "ham-101", "large-file", "short"]
    yield None, "ham", ["spam-100", "spam-101", "large-text"]
    yield "ann@one.example", "spam", ["campaign-200", "ham-102", "large-crlf"]
    yield "bob@one.example", "spam", ["campaign-201", "ham-103"]
    yield "ann@one.example", "ham", ["spam-102", "tagged"]
    yield "joe@two.example", "ham", ["spam-102", "spam-103"]
    yield "sam", "spam", ["ham-104", "ham-105"]
    yield "chief@one.example", "spam", ["ham-106"]


def send(port, raw):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"CHECK SPAMC/1.5\r\nUser: ann@one.example\r\n\r\n" + raw)
        connection.shutdown(socket.SHUT_WR)
        assert b"EX_OK" in connection.makefile("rb").read()


def record(folder):
    mail, state, made = folder / "mail", folder / "state", messages()
    mail.mkdir()
    for name, raw in made.items():
        (mail / f"{name}.eml").write_bytes(raw)
    (folder / "postsift.toml").write_text(CONFIG)
    common = ["--state", state, "--config", folder / "postsift.toml"]

    def run(*words):
        return subprocess.run([*POSTSIFT, *words, *common], check=True, capture_output=True).stdout

    halves = (
        (f"--{label}", mail / f"{label}-{n:03}.eml") for label in SENTENCES for n in range(80)
    )
    run("train", "--force", "--arch", "linear", *(word for pair in halves for word in pair))
    for user, label, names in corrections():
        who = ["--user", user] if user else []
        run("learn", f"--{label}", *who, *(mail / f"{name}.eml" for name in names))

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [*POSTSIFT, "serve", "--spamd", str(port), "--metrics", "off", *common]
    with subprocess.Popen(serve, stderr=subprocess.PIPE) as daemon:
        next(line for line in daemon.stderr if b"is ready" in line)
        for name in sorted(made)[::16]:
            send(port, made[name])
        daemon.terminate()
        daemon.stderr.read()

    corrected = Scorer.open(state=state)
    alone = Scorer(corrected.model)
    recorded = {
        "time": time.time(),
        "model": corrected.model.version,
        "users": USERS,
        "corrections": list(corrections()),
        "history": [json.loads(line) for line in run("history", "--json").splitlines()],
        "messages": {
            name: {
                "key": message_key(read_mail(raw)).hex(),
                "model": alone.score(raw).points,
                "corrected": [corrected.score(raw, user=user).points for user in USERS],
            }
            for name, raw in made.items()
        },
    }
    (folder / "recorded.json").write_text(json.dumps(recorded, indent=1))


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
        record(Path(scratch))
        archive.add(scratch, ".", filter=anonymous)
