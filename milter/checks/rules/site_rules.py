"""Which rules hit a message, for each recipient.

Every pattern, network, finding and scope that some rule names is a numbered clue. A message shows
a few clues, and only the rules that need one of those are looked at. What is unknown about a
message meets no condition, negated or not.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from milter.checks.lists.senders import Senders, Spellings
from milter.checks.rules.pattern_set import OutOfTime, PatternSet
from milter.checks.rules.texts import texts_of
from milter.config.networks import parse_ip
from milter.config.people import scopes_of
from milter.config.rules import Condition, Field, Rule, RuleAction
from milter.pipeline.envelope import Envelope
from spam_model.findings import OF_LISTS, PERSONAL, Coverage, Fact, Finding, Findings, is_verified
from spam_model.reading.mail import Mail

MAX_CPU_SECONDS = 0.2
"""For one message. After that, no further pattern is tried on it."""

_KNOWN, _SCOPE = "known", "scope"
_LISTED = (Field.CLIENT, Field.VERIFIED)
_BY_RECIPIENT = (Field.RECIPIENT, Field.FINDING)

log = logging.getLogger(__name__)


class _Test(NamedTuple):
    """Conditions as clues."""

    needed: list[frozenset[int]]
    """One of each set must show."""
    forbidden: set[int]

    def holds(self, shown: set[int]) -> bool:
        return self.forbidden.isdisjoint(shown) and not any(map(shown.isdisjoint, self.needed))


class SiteRules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._clues: dict[Hashable, int] = {}
        self._listed, self._spellings = Senders(), Spellings()
        self._patterns: dict[tuple[Field, str], dict[int, str]] = defaultdict(dict)
        self._tests = [self._test(rule.conditions, rule.scopes) for rule in rules]
        self._by_clue: dict[int, list[int]] = defaultdict(list)
        for place, test in enumerate(self._tests):
            for clue in test.needed[0]:
                self._by_clue[clue].append(place)
        # The text comes last, since it is what takes time.
        by_cost = sorted(self._patterns, key=lambda source: source[0] is Field.TEXT)
        self._sets = {source: PatternSet(self._patterns[source]) for source in by_cost}
        self._recipient_set = self._sets.pop((Field.RECIPIENT, ""), None)
        self._sender_set = self._sets.pop((Field.SENDER, ""), None)
        self._places = {rule.name: place for place, rule in enumerate(rules)}
        self._of_findings = [
            self._test([each for each in rule.conditions if each.field is Field.FINDING], ())
            for rule in rules
        ]
        self._sparing = [
            (
                rule.expires,
                self._test([*filter(_is_about_the_envelope, rule.conditions)], rule.scopes),
            )
            for rule in rules
            if _comes_before_rcpt(rule)
        ]

    def findings(
        self, mail: Mail, envelope: Envelope, found: Findings, by_user: Sequence[Findings]
    ) -> list[Findings]:
        """For each of `envelope.users`, in the order of the rules."""
        deadline = time.thread_time() + MAX_CPU_SECONDS
        common = self._clues_of_message(mail, envelope, found, deadline)
        hits: dict[frozenset[int], Findings] = {}
        by_recipient = []
        for user, own in zip(envelope.users, by_user, strict=True):
            clues = frozenset(self._clues_of_recipient(user, envelope, own))
            if clues not in hits:
                hits[clues] = self._hits(common | clues, envelope)
            by_recipient.append(hits[clues])
        return by_recipient

    def may_spare(self, envelope: Envelope, recipient: str) -> bool:
        """Whether a rule could come before the block list, to judge by the envelope."""
        if not self._sparing:
            return False
        blocked = (Finding(Fact.BLOCK_LIST),)
        shown = self._clues_of_envelope(envelope)
        shown |= self._clues_of_recipient(recipient, envelope, blocked)
        now = time.time()
        return any(expires > now and test.holds(shown) for expires, test in self._sparing)

    def _hits(self, shown: set[int], envelope: Envelope) -> Findings:
        candidates = {place for clue in shown for place in self._by_clue.get(clue, ())}
        places = {place for place in candidates if self._tests[place].holds(shown)}
        if envelope.findings is not None:
            places = self._at_delivery(places, shown, envelope.findings)
        now, rules = time.time(), map(self._rules.__getitem__, sorted(places))
        return tuple(Finding(Fact.RULE, rule.name) for rule in rules if rule.expires > now)

    def _at_delivery(self, places: set[int], shown: set[int], earlier: Findings) -> set[int]:
        """Headers have been added since, and aliases resolved. So what hit during SMTP stands,
        unless the mailbox has other findings, and only a rule about the mailbox can hit anew."""
        named = (self._places.get(name) for fact, name in earlier if fact is Fact.RULE)
        kept = {each for each in named if each is not None and self._of_findings[each].holds(shown)}
        return kept | {place for place in places if _is_personal(self._rules[place])}

    def _clues_of_envelope(self, envelope: Envelope) -> set[int]:
        client = parse_ip(envelope.client)
        keys: list[Hashable] = [*self._listed.among([], client)]
        if client:
            keys.append((_KNOWN, Field.CLIENT, ""))
        shown: set[int] = set()
        if self._sender_set and envelope.knows_sender:
            self._sender_set.add_matches(envelope.sender.encode(errors="replace"), shown, math.inf)
            keys.append((_KNOWN, Field.SENDER, ""))
        return shown | self._numbers(keys)

    def _clues_of_message(
        self, mail: Mail, envelope: Envelope, found: Findings, deadline: float
    ) -> set[int]:
        keys: list[Hashable] = [fact for fact, _ in found]
        if is_verified(found):
            keys += self._listed.among(self._spellings.of([mail.author]), None)
        keys += [
            (_KNOWN, level) for level in Coverage if Coverage.NONE < level <= envelope.coverage
        ]
        shown = self._clues_of_envelope(envelope)
        try:
            for source, patterns in self._sets.items():
                for text in texts_of(*source, mail):
                    patterns.add_matches(text.encode(errors="replace"), shown, deadline)
                keys.append((_KNOWN, *source))
        except OutOfTime:
            log.warning("the rules took too long on id=%s, so some were not tried", envelope.id)
        return shown | self._numbers(keys)

    def _clues_of_recipient(self, user: str | None, envelope: Envelope, own: Findings) -> set[int]:
        keys: list[Hashable] = [(_SCOPE, scope) for scope in scopes_of(user)]
        keys += [fact for fact, _ in own]
        shown: set[int] = set()
        if user and self._recipient_set:
            self._recipient_set.add_matches(user.encode(errors="replace"), shown, math.inf)
            if envelope.findings is None:  # a mailbox may have been reached by another address
                keys.append((_KNOWN, Field.RECIPIENT, ""))
        return shown | self._numbers(keys)

    def _numbers(self, keys: Iterable[Hashable]) -> set[int]:
        return {self._clues[key] for key in keys if key in self._clues}

    def _test(self, conditions: Sequence[Condition], scopes: Sequence[str]) -> _Test:
        """The first set that is needed is the one least likely to show."""
        test = _Test([], set())
        known: set[int] = set()
        for condition in sorted(conditions, key=lambda each: each.field in _BY_RECIPIENT):
            clues = frozenset(self._clue(condition, value) for value in condition.values)
            if not condition.is_negated:
                test.needed.append(clues)
                continue
            test.forbidden.update(clues)
            if what := _what_to_know(condition):
                known.add(self._number((_KNOWN, *what)))
        test.needed.append(frozenset(self._number((_SCOPE, each)) for each in scopes or [""]))
        test.needed.extend(frozenset([each]) for each in known)
        return test

    def _clue(self, condition: Condition, value: object) -> int:
        if condition.field is Field.FINDING:
            return self._number(value)
        if condition.field in _LISTED:
            self._listed.put(str(value))
            self._spellings.add(str(value))
            return self._number(str(value))
        source = condition.field, condition.header
        number = self._number((*source, value))
        self._patterns[source][number] = str(value)
        return number

    def _number(self, key: Hashable) -> int:
        return self._clues.setdefault(key, len(self._clues))


def _what_to_know(condition: Condition) -> tuple[Hashable, ...]:
    """Before the absence of this condition's clues means anything."""
    if condition.field in (Field.FINDING, Field.VERIFIED):
        return (condition.coverage,) if condition.coverage else ()
    return condition.field, condition.header


def _is_about_the_envelope(condition: Condition) -> bool:
    """At RCPT, the list entry that decides is known too."""
    if condition.field is Field.FINDING:
        lists = {Fact.BLOCK_LIST} if condition.is_negated else OF_LISTS
        return lists.issuperset(condition.values)
    return condition.field in (Field.CLIENT, Field.SENDER, Field.RECIPIENT)


def _comes_before_rcpt(rule: Rule) -> bool:
    """Were a rule that keeps programs to count, no blocked sender would be refused there."""
    if rule.action is RuleAction.QUARANTINE:
        return all(map(_is_about_the_envelope, rule.conditions))
    return rule.action is RuleAction.ACCEPT


def _is_personal(rule: Rule) -> bool:
    return bool(rule.scopes) or any(
        each.field is Field.RECIPIENT
        or (each.field is Field.FINDING and not PERSONAL.isdisjoint(each.values))
        for each in rule.conditions
    )
