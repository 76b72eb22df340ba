"""What is asked of the index, and which rows of a block answer it."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from milter.console.index.block import ACTIONS, PARTIAL_MARK, Block, Sight, whole_form
from milter.console.index.columns import EDGE, Mask, searchable
from milter.console.scope import Scope
from milter.pipeline.verdict import Action
from spam_model.addressing.domains import ascii_domain
from spam_model.errors import PostsiftError

MAX_TERMS = 20
MAX_CHARACTERS = 500
FIELDS = ("from", "to", "subject", "client")

_TERM = re.compile(rf"""(?:({"|".join(FIELDS)}):\s*)?(?:["“”]([^"“”]*)["“”]?|(\S+))""", re.I)
_NAME_BEFORE_ADDRESS = re.compile(r"^[^<>:@]+(?=<[^<>\s]+@[^<>\s]+>$)")
_OUR_ID = re.compile(r"(?<![\w-])id[ =:]{1,3}([0-9A-F]{12})\b", re.I)
_LABEL = re.compile(r"^(?:mailto:|(?:queue_|message-)?id[=:])", re.I)


class Term(NamedTuple):
    field: str
    """One of FIELDS, or "" for any."""
    spellings: tuple[bytes, ...]
    whole: int
    """Its hash as an id."""

    def rows_in(self, block: Block, sight: Sight) -> Mask:
        field, spellings, found = self.field, self.spellings, np.zeros(block.size, bool)
        if field in ("", "from"):
            found |= block.authors.matching(*spellings)
            found |= block.senders.matching(*spellings) & sight.texts
            found |= block.logins.matching(*spellings) & sight.sent
        if field in ("", "to"):
            entries = block.recipients.matching(*spellings) & sight.recipients
            found |= block.recipients.rows_of(entries)
        if field in ("", "subject"):
            found |= block.subjects.matching(*spellings) & sight.texts
        if field in ("", "client"):
            found |= block.clients.matching(*spellings)
        for ids in () if field else (block.ids, block.queue_ids, block.message_ids):
            found |= ids == self.whole
        return found


def terms_of(text: str) -> list[Term]:
    """Words and "phrases", perhaps after a field. They may be pasted from a log or a header."""
    if quoted := _OUR_ID.search(text):  # a whole bounce, or a line of the log
        text = quoted[1]
    if len(text) > MAX_CHARACTERS:
        raise PostsiftError(f"a search has at most {MAX_CHARACTERS} characters")
    terms = []
    for field, phrase, word in _TERM.findall(_NAME_BEFORE_ADDRESS.sub("", text.strip())):
        if term := " ".join(phrase.split()) or _LABEL.sub("", word).strip("<>[](),;:'*"):
            local, at, host = term.rpartition("@")
            spellings = {term, local + at + ascii_domain(host)} if "." in host else {term}
            packed = tuple({searchable(each) for each in spellings if each})
            terms.append(Term(field.lower(), packed, hash(whole_form(term))))
    if len(terms) > MAX_TERMS:
        raise PostsiftError(f'a search has at most {MAX_TERMS} words. Put a phrase in "quotes".')
    return terms


class Query(NamedTuple):
    """All that is given must hold."""

    scope: Scope
    terms: Sequence[Term] = ()
    since: float = 0.0
    until: float = math.inf
    actions: Collection[Action] = ()
    """Mail that the next hop did not take counts as deferred."""
    is_outgoing: bool | None = None
    min_score: float | None = None
    max_score: float | None = None
    reason: str = ""
    rule: str = ""
    with_partial_hits: bool = False
    """Of that rule or reason: also those with the PARTIAL_MARK."""
    is_by_score: bool = False
    """No list, rule or forgery has decided, and it is not in the quarantine."""
    is_waiting: bool = False
    """In the quarantine."""

    def rows_in(self, block: Block, terms: list[Term]) -> Mask:
        """`terms` are its own. One that rules a block out moves to the front, for the next."""
        if not block.size or block.times[-1] < self.since or block.times[0] >= self.until:
            return np.zeros(block.size, bool)
        sight = block.seen_by(self.scope)
        rows = sight.rows & (block.times >= self.since) & (block.times < self.until)
        if self.actions:
            rows &= np.array([each in self.actions for each in ACTIONS]).take(block.actions)
            # A search for someone also finds what was tagged only at delivery.
            if not self.terms or Action.ACCEPT in self.actions:
                rows &= ~block.is_follow_up
        if self.is_outgoing is not None:
            rows &= (block.is_outgoing & sight.sent) == self.is_outgoing
        if self.min_score is not None:
            rows &= block.scores >= self.min_score
        if self.max_score is not None:
            rows &= block.scores <= self.max_score
        if self.is_by_score:
            rows &= block.is_by_score & ~block.is_follow_up
            rows &= block.actions != ACTIONS.index(Action.QUARANTINE)
        if self.is_waiting:
            rows &= block.waiting_for(self.scope)
        for column, name in ((block.reasons, self.reason), (block.rules, self.rule)):
            if name:
                names = {name, name + PARTIAL_MARK * self.with_partial_hits}
                rows &= column.rows_matching(*(EDGE + searchable(each) + EDGE for each in names))
        for place, term in enumerate(terms if rows.any() else ()):
            rows &= term.rows_in(block, sight)
            if not rows.any():
                terms.insert(0, terms.pop(place))
                break
        return rows
