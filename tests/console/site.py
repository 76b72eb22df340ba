"""A site of two domains, whose mail the real pipeline judges. It is recorded as by a daemon."""

import time

from milter.config.stores import site_store
from milter.pipeline.envelope import Envelope
from milter.pipeline.verdict import Action
from milter.records.rows import verdict_row
from spam_model.reading import read_mail
from spam_model.store.history.contents import Content
from spam_model.store.quarantine.messages import KeptMessage
from tests.control import site as control
from tests.support.samples import HAM

BOB, KIM = "bob@example.org", "kim@other.example"
CONFIG = """dns = "off"
history_content = "message"
deliver_to = "Maildir"
[[rules]]
name = "KEEP"
subject = "keep"
action = "quarantine"
"""


def letter(subject, author="ann@example.net", text=None):
    raw = control.with_subject(subject).replace(b"ann@example.net", author.encode())
    raw = raw.replace(b"<1@", b"<%d@" % time.time_ns())
    return raw.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" + text.encode() if text else raw


class Site(control.Site):
    def __init__(self, folder, config=""):
        super().__init__(folder, CONFIG + config)
        self.store = site_store(self.settings)
        self.maildir = folder / "Maildir"

    def receive(self, raw=HAM, *to, keep_copy=True, age=0, found=control.VERIFIED, **envelope):
        """Returns the message's id."""
        self.checks.orders.refresh()
        envelope = {"client": control.CLIENT, "sender": "bounce@mailer.example"} | envelope
        envelope = Envelope("milter", recipients=to or [BOB], **envelope)
        verdict = self.pipeline.decide(read_mail(raw), envelope, found)
        row = verdict_row(time.time() - age, envelope, verdict, "", "model", True)
        if verdict.action is Action.QUARANTINE:
            kept = KeptMessage(row, envelope.recipients, len(raw), envelope.outgoing)
            self.store.quarantine.add([(kept, raw)], 1 << 30)
        elif keep_copy:
            self.store.contents.add([Content(row.id, row.time, raw)], 0)
        self.store.history.add([row], None)
        return row.id

    def delivered(self):
        return [path.read_text() for path in self.maildir.glob("new/*")]

    def entries(self):
        return {
            (each.name, each.scope, bool(each.is_allowed)) for each in self.store.lists.in_force()
        }

    def taught(self):
        return {(each.user, bool(each.spam)) for each in self.store.corrections.newest()}
