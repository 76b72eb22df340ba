"""What rules would hit in stored mail. No query is made, and nothing is changed."""

import math
from dataclasses import replace
from typing import NamedTuple

from milter.admin.correspondents import stored_correspondents
from milter.checks import site_config
from milter.checks.lists.site_lists import AddedEntries
from milter.checks.orders import SiteOrders
from milter.config.settings import Settings
from milter.pipeline.checking import People
from milter.pipeline.envelope import Envelope
from milter.pipeline.received import trace_back
from spam_model.addressing.addresses import all_addresses
from spam_model.findings import AUTHENTICATION, Coverage, Fact, Findings
from spam_model.mailboxes import StoredMessage
from spam_model.reading import Mail, read_mail
from spam_model.scorer import Scorer
from spam_model.store.folder import Store


class Hit(NamedTuple):
    rules: list[str]
    source: str
    author: str
    subject: str
    score: float
    """Without any rule or list."""


class Tried(NamedTuple):
    hit: Hit | None
    is_checked: bool
    """The message bears the results of our checks of its sender."""


class RuleTrial:
    def __init__(
        self, settings: Settings, store: Store, user: str | None, scorer: Scorer | None = None
    ) -> None:
        """Rules that have expired are tried too. With no `user`, the headers name the recipient."""
        rules = tuple(replace(rule, expires=math.inf) for rule in settings.rules)
        added = AddedEntries(store.lists)
        self._orders = SiteOrders(replace(settings, rules=rules), added)
        self._orders.refresh()
        self._people = stored_correspondents(settings, store) or People()
        self._scorer = scorer or Scorer.open(settings.model, store, site_config(settings))
        self._relays = settings.trusted_relays
        self._user = user

    def on(self, message: StoredMessage) -> Tried:
        mail, found = self._scorer.config.examine(read_mail(message.raw))
        is_checked = any(fact in AUTHENTICATION for fact, _ in found)
        envelope = Envelope(
            "stored",
            recipients=[self._user] if self._user else _recipients(mail),
            knows_sender=False,
            is_from_headers=True,
            coverage=Coverage.ALL if is_checked else Coverage.NONE,
        )
        trace_back(message.raw, envelope, self._relays)
        return Tried(self.hit(mail, envelope, found, message.source), is_checked)

    def hit(self, mail: Mail, envelope: Envelope, found: Findings, source: str) -> Hit | None:
        by_user = self._people.findings(mail, envelope, found)
        by_user = self._orders.findings(mail, envelope, found, by_user)
        names = dict.fromkeys(name for own in by_user for fact, name in own if fact is Fact.RULE)
        if not names:
            return None
        (score,) = self._scorer.score_mail(mail, found)
        return Hit(list(names), source, mail.author, mail.subject, score.points)


def _recipients(mail: Mail) -> list[str]:
    for name in ("x-original-to", "delivered-to", "to"):
        if values := mail.headers.get(name):
            return list(all_addresses(values[0]))
    return []
