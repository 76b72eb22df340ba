"""The demo's site behind a real console. Tests share it, so each changes only mail of its own."""

from contextlib import contextmanager
from email.message import EmailMessage
from email.policy import SMTP
from uuid import uuid4

from milter.admin.accounts import add_account, new_account
from milter.admin.demo_site import demo_site
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.identity import key_of
from spam_model.learning.audiences import Domain, teacher_name
from spam_model.store.search import Search
from tests.support.console import PASSWORD, Console
from tests.support.daemon import wait_until
from tests.support.postfix import OUTSIDE
from tests.support.smtp import Talk, stuffed

ACCOUNTS = {"admin": (), "helpdesk": ("example.org",)}
HELPDESK = teacher_name(Domain("example.org"))
"""Under whose name that account's corrections are stored."""
BOB = "bob@example.org"
KEPT_BY_RULE = "Hi Bob, the minutes are in the usual folder, with our new bank details."


def letter(author, subject="Minutes of Tuesday", text=KEPT_BY_RULE):
    message = EmailMessage(SMTP.clone(max_line_length=900))
    message["From"], message["To"], message["Subject"] = author, BOB, subject
    message["Date"] = "Tue, 3 Mar 2026 10:00:00 +0000"
    message["Message-ID"] = f"<{uuid4().hex}@example.net>"
    message.set_content(text)
    return message


def new_sender():
    return f"ann@firm-{uuid4().hex[:8]}.example.net"


class Demo:
    def __init__(self, config):
        self.config, self.settings = config, load_settings(config)
        self.state, self.store = self.settings.state_folder, site_store(self.settings)

    def keep(self, message, sender, to=(BOB,)):
        """Send a message that will be quarantined. Returns its id."""
        known = set(self.kept_from(sender))
        with Talk(self.settings.listen.port, source=OUTSIDE) as talk:
            envelope = [f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{each}>" for each in to)]
            talk.say(b"EHLO client.test", *map(str.encode, envelope), b"DATA")
            assert (reply := talk.send(stuffed(bytes(message)))).startswith(b"250"), reply
        [id_] = set(self.kept_from(sender)) - known
        return id_

    def keep_some(self, count, to=(BOB,)):
        """From a sender that no other test has. Returns it, and the ids with the newest first."""
        sender = new_sender()
        letters = [letter(sender, f"Minutes {uuid4().hex[:6]}") for _ in range(count)]
        return sender, [self.keep(each, sender, to) for each in letters][::-1]

    def kept_from(self, sender):
        found = self.store.quarantine.find(Search(sender=sender), released=True)
        return [each.verdict.id for each in found]

    def newest(self, sender):
        return wait_until(lambda: self.store.history.find(1, sender=sender))[0]

    def waiting(self, id_):
        """For whom. None if it has been deleted."""
        kept = self.store.quarantine.get(id_)
        return kept and list(kept.waiting)

    def delivered(self, sender):
        paths = (self.config.parent / "Maildir/new").iterdir()
        return [raw for path in paths if sender.encode() in (raw := path.read_bytes())]

    def taught(self, id_):
        """Whether it is spam, by who has said so. The site's administrator is ""."""
        raw = self.store.quarantine.raw(id_) or self.store.contents.get(id_)
        found = self.store.corrections.with_keys([key_of(raw)])
        return {each.user: bool(each.spam) for each in found}

    def entries(self, name):
        """Whether this sender is allowed, by scope."""
        found = self.store.lists.in_force()
        return {each.scope: bool(each.is_allowed) for each in found if each.name == name}


@contextmanager
def running_demo():
    with demo_site(None) as config:
        site = Demo(config)
        for name, domains in ACCOUNTS.items():
            add_account(site.store, new_account(site.store, name, domains), PASSWORD)
        with Console(site) as site.console:
            yield site
