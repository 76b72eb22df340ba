"""Reads mail where it lives: files, folders, standard input and IMAP. Nothing is ever written."""

from spam_model.mailboxes.message import StoredMessage
from spam_model.mailboxes.paths import read_paths

__all__ = ["StoredMessage", "read_paths"]
