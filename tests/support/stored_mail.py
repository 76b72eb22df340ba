"""Small messages and mailboxes for the tests of spam_model.mailboxes."""

import re

from spam_model.mailboxes import read_paths

SEPARATOR = b"From bounce@example.com Tue Mar  5 09:30:00 2024\n"
SEPARATOR_TIME = 1709631000


def mail(subject, body="Hello.\n", fields=""):
    return f"{fields}From: ann@example.com\nSubject: {subject}\n\n{body}".encode()


def mbox(*messages, separator=SEPARATOR):
    return b"".join(separator + message + b"\n" for message in messages)


def write(root, files):
    """Create files by relative path. A Maildir gets its other two folders."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.parent.name in ("cur", "new"):
            for part in ("cur", "new", "tmp"):
                path.parent.with_name(part).mkdir(exist_ok=True)
    return root


def never_skipped(source, why):
    raise AssertionError(f"skipped {source}: {why}")


def read(path, label=None, skipped=never_skipped):
    return list(read_paths([path], skipped, label))


def subjects(messages):
    return [re.search(rb"Subject: ([^\r\n]*)", message.raw)[1].decode() for message in messages]
