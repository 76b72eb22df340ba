"""Message files through the SMTP proxy into a real Postfix, and checks of what arrives.

Needs root and Postfix.
"""

import json
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from milter.pipeline.verdict import shown_score
from spam_model.model.score import SPAM_POINTS
from tests.support.daemon import POSTSIFT, Daemon, free_port
from tests.support.postfix import OUTSIDE, Postfix
from tests.support.sink import without_our_headers
from tests.support.smtp import Talk, stuffed

_POSTFIX_TRACE = re.compile(rb"Return-Path: <(\d+)@.*\n(?:.*\n)*?Received: .*\n(?:\t.*\n)*")
_VERDICT = re.compile(rb"^X-Spam-(?:Flag|Level|Score|Status)[ \t]*:.*\n(?:[ \t].*\n)*", re.I | re.M)
_SCORE = re.compile(rb"^X-Spam-Score[ \t]*: *(.*)", re.I | re.M)


def send_all(
    files: Sequence[Path], port: int, postfix: Postfix
) -> tuple[list[bytes], dict[int, bytes]]:
    """Each file's reply code, and by its index each delivered message below Postfix's trace."""
    codes = []
    for index, file in enumerate(files):
        message = b"".join(line + b"\r\n" for line in file.read_bytes().splitlines())
        with Talk(port, source=OUTSIDE) as talk:
            envelope = [b"MAIL FROM:<%d@sender.test>" % index, b"RCPT TO:<bob@example.test>"]
            talk.say(b"EHLO client.test", *envelope, b"DATA")
            codes.append(talk.send(stuffed(message))[:3])
    delivered = {}
    for message in postfix.wait_for(codes.count(b"250")):
        trace = _POSTFIX_TRACE.match(message)
        assert trace and int(trace[1]) not in delivered
        delivered[int(trace[1])] = message[trace.end() :]
    return codes, delivered


def checked_scores(files: Sequence[Path], model: Path, state: Path) -> list[float]:
    options = ["--json", "--model", str(model), "--state", str(state)]
    lines = subprocess.check_output([*POSTSIFT, "check", *options, *files]).splitlines()
    scores = {verdict["source"]: verdict["score"] for verdict in map(json.loads, lines)}
    return [scores[str(file)] for file in files]


def _head(message: bytes) -> bytes:
    return message[: (message + b"\n\n").index(b"\n\n") + 1]


def _without_verdicts(message: bytes) -> bytes:
    return _VERDICT.sub(b"", _head(message)) + message[len(_head(message)) :]


def run(files: Sequence[Path], model: Path, folder: Path) -> dict[str, int]:
    """How many of the files pass each check."""
    port, way_in = free_port(), free_port()
    master = f"127.0.0.1:{way_in} inet n - n - - smtpd -o smtpd_upstream_proxy_protocol=haproxy"
    flags = ["--listen", port, "--relay", way_in, "--relay-identity", "proxy", "--model", model]
    with Postfix(master=master) as postfix:
        _, direct = send_all(files, postfix.port, postfix)
        with Daemon(folder, *flags) as daemon:
            _, tagged = send_all(files, port, postfix)
        with Daemon(folder, *flags, "--reject-at", SPAM_POINTS):
            codes, _ = send_all(files, port, postfix)
    scores = checked_scores(files, model, daemon.state)
    return {
        "arrived": len(tagged),
        "have one X-Spam-Score, equal to check's": sum(
            _SCORE.findall(_head(message)) == [shown_score(scores[index]).encode()]
            for index, message in tagged.items()
        ),
        "are otherwise as with no proxy": sum(
            without_our_headers(message) == _without_verdicts(direct[index])
            for index, message in tagged.items()
        ),
        "got a 5xx with --reject-at 5 if, and only if, they score 5 or more": sum(
            code == (b"550" if score >= SPAM_POINTS else b"250")
            for code, score in zip(codes, scores, strict=True)
        ),
    }
