"""Seeded mail of both classes, and a way to run a command on it. The words are model-written."""

import random
from email.utils import formatdate

from click.testing import CliRunner

from milter.cli import postsift

START_TIME = 1_700_000_000
WORDS = {
    False: """thanks for the patch I think we should discuss the agenda at our meeting on Tuesday
        since the kernel build fails when the driver is loaded and the test results look wrong
        attached are my notes from yesterday about the draft schedule and review""",
    True: """dear winner congratulations claim your million dollars prize now click here free
        viagra cheap loan guaranteed offer urgent bank transfer beneficiary funds lottery casino
        bonus money investment confidential kindly send payment""",
}


def message(spam, number, subject=None, body=None):
    """The same arguments give the same message. A higher number is newer."""
    choose = random.Random(f"{spam} {number}").choices
    words = WORDS[spam].split()
    return (
        f"From: sender{number % 7}@example.org\nTo: bob@example.org\n"
        f"Date: {formatdate(START_TIME + 60 * number)}\n"
        f"Subject: {subject or ' '.join(choose(words, k=4))}\n"
        f"Content-Type: text/plain; charset=utf-8\n\n{body or ' '.join(choose(words, k=40))}\n"
    ).encode()


def messages(spam, numbers):
    return [message(spam, number) for number in numbers]


def folder(path, raws):
    path.mkdir(parents=True)
    for number, raw in enumerate(raws):
        (path / f"{number:04}.eml").write_bytes(raw)
    return path


def sorted_folders(path, numbers):
    """The arguments that name a new folder of each class."""
    ham = folder(path / "ham", messages(False, numbers))
    return ["--ham", ham, "--spam", folder(path / "spam", messages(True, numbers))]


def run(*arguments, stdin=None):
    words = [str(argument) for argument in arguments]
    return CliRunner().invoke(postsift, words, input=stdin, catch_exceptions=False)


def refusal(result):
    """The one line with which a command failed."""
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    return line
