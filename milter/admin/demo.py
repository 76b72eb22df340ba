"""`postsift demo`: the sample messages, over SMTP through a real daemon, into a Maildir.

All that it makes is in one temporary folder. A daemon that does not start raises PostsiftError.
"""

import smtplib
import socket
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes
from email.message import Message
from pathlib import Path
from typing import NamedTuple

from milter.config.endpoints import LOOPBACK_HOST
from spam_model.errors import PostsiftError

SAMPLES = Path(__file__).with_name("samples")
MAILDIR = "Maildir"
REJECT_AT = 100  # only GTUBE, so that the other spam shows its headers
WAIT_SECONDS = 60


class Result(NamedTuple):
    sample: Path
    subject: str
    delivered: Message | None
    """As it lies in the Maildir."""
    refusal: str


def run_samples(model: Path | None) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="postsift-demo-") as name:
        config, port = write_config(Path(name), f"reject_at = {REJECT_AT}\n")
        with serving(config, model):
            for sample in sorted(SAMPLES.glob("*.eml")):
                yield _send(sample, port, Path(name, MAILDIR))


def write_config(folder: Path, more: str) -> tuple[Path, int]:
    """For a proxy that uses nothing outside `folder`. Returns the file and the proxy's port."""
    with socket.create_server((LOOPBACK_HOST, 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "postsift.toml"
    config.write_text(
        f'listen = "{LOOPBACK_HOST}:{port}"\ndeliver_to = "{MAILDIR}"\n'
        f'state = "state"\nmetrics = "off"\ndns = "off"\ndatabase = "off"\n{more}',
        encoding="utf-8",
    )
    return config, port


@contextmanager
def serving(config: Path, model: Path | None = None) -> Iterator[None]:
    """`postsift serve` is ready when the block begins, and has ended when it is left."""
    # -P keeps a milter.py in the current folder from being run in our place.
    command = [sys.executable, "-P", "-m", "milter.cli", "serve", "--config", str(config)]
    command += ["--model", str(model)] if model else []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as daemon:
        log = daemon.stdout or ()
        # The log is read to its end and dropped, or in a long run the pipe would fill.
        drain = threading.Thread(target=deque, args=(log, 0), daemon=True)
        try:
            line = ""
            for line in log:
                if "postsift is ready" in line:
                    break
            else:
                cause = line.strip().removeprefix("Error: ")
                raise PostsiftError(f"the proxy did not start: {cause}")
            drain.start()
            yield
        finally:
            daemon.terminate()
            if drain.is_alive():
                drain.join()
            else:
                daemon.communicate()


def _send(sample: Path, port: int, maildir: Path) -> Result:
    raw = sample.read_bytes()
    subject = message_from_bytes(raw)["Subject"]
    with smtplib.SMTP(LOOPBACK_HOST, port, "demo.invalid", WAIT_SECONDS) as smtp:
        try:
            smtp.sendmail("sender@example.net", "you@example.org", raw.replace(b"\n", b"\r\n"))
        except smtplib.SMTPDataError as error:
            text = error.smtp_error
            reply = f"{error.smtp_code} {text.decode() if isinstance(text, bytes) else text}"
            return Result(sample, subject, None, reply)
    (path,) = (maildir / "new").iterdir()
    delivered = message_from_bytes(path.read_bytes())
    path.unlink()
    return Result(sample, subject, delivered, "")
