"""Teaching the filter, and taking that back.

The site's administrator speaks for all mail. A domain's speaks for that domain's alone.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from milter.admin.taught import acts_on, shown, teacher_in_words
from milter.console.actions.recording import recorded
from milter.console.scope import Scope, host_of, scope_of
from milter.console.visit import Visit, forbidden, not_found
from spam_model.addressing.domains import domain_and_parents
from spam_model.errors import PostsiftError
from spam_model.learning.audiences import Domain, teacher_name
from spam_model.learning.learner import Learner
from spam_model.store.console.audit_log import Change
from spam_model.store.rows import ADMINISTRATOR, CorrectionSummary

UNDO = "correction"
LABELS = {True: "spam", False: "ham"}
WORDS = {True: "spam", False: "wanted"}


@contextmanager
def teaching(visit: Visit) -> Iterator[Learner]:
    """The weights are fitted once, for all that the block has taught."""
    learner = visit.site.learner()
    try:
        yield learner
    finally:
        learner.catch_up(expire=False)


def mark(
    visit: Visit, learner: Learner, raw: bytes, spam: bool, id_: str, recipients: Sequence[str]
) -> Change:
    """An upload has no id."""
    mail, domains = visit.site.read(raw), _domains(visit.scope, recipients)
    batch = [learner.prepare(raw, spam, _teacher(each), mail) for each in domains]
    key = batch[0].summary.key
    earlier = {each.user: bool(each.spam) for each in visit.site.store.corrections.with_keys([key])}
    before = [(each, earlier.get(teacher_name(_teacher(each)))) for each in domains]
    what = f"message {id_}" if id_ else "an uploaded message"
    whose = "all mail" if visit.scope.is_site else ", ".join(filter(None, domains))
    with recorded(
        visit,
        f"Marked {what} as {WORDS[spam]}, for {whose}.",
        message=id_,
        label=LABELS[spam],
        correction=key.hex(),
        undo=json.dumps([UNDO, key.hex(), spam, before]),
    ) as draft:
        learner.record(batch, fit=False)
    return draft.change


def may_forget(scope: Scope, correction: CorrectionSummary) -> bool:
    """Not one that also acts on other domains' mail, as a trusted user's does."""
    return scope.has(acts_on(correction))


def forget(visit: Visit, number: int) -> Change:
    correction = visit.site.store.corrections.with_id(number)
    if not correction or not visit.scope.has(shown(correction.user)):
        raise not_found("There is no such correction. It may have been undone already.")
    if not may_forget(visit.scope, correction):
        raise forbidden("This correction acts on other domains too. Ask the site's administrator.")
    who, word = teacher_in_words(shown(correction.user)), WORDS[bool(correction.spam)]
    summary = f"Undid what {who} had taught: that a message from <{correction.author}> is {word}."
    with recorded(visit, summary) as draft:
        visit.site.learner().forget_chosen([number])
    for change in changes_behind(
        correction, visit.site.store.audit_log.about_corrections([correction.key.hex()])
    ):
        visit.site.store.audit_log.amend(change._replace(is_undone=True))
    return draft.change


def changes_behind(correction: CorrectionSummary, changes: Sequence[Change]) -> list[Change]:
    """Several accounts speak as one administrator. The audit log knows which it was."""
    word, user = (correction.key.hex(), LABELS[bool(correction.spam)]), shown(correction.user)
    return [
        each
        for each in changes
        if (each.correction, each.label) == word
        and user in ([f"@{domain}" for domain in scope_of(each.domains).domains] or [ADMINISTRATOR])
    ]


def undo(visit: Visit, key: str, spam: bool, before: list[tuple[str | None, bool | None]]) -> None:
    corrections, learner = visit.site.store.corrections, visit.site.learner()
    standing = {each.user: each for each in corrections.with_keys([bytes.fromhex(key)])}
    for domain, was_spam in before:
        teacher = _teacher(domain)
        if not (now := standing.get(teacher_name(teacher))):
            continue
        if bool(now.spam) != spam:
            raise PostsiftError("that message has been marked the other way since, and stays so")
        if was_spam is None:
            learner.forget_chosen([now.id])
        else:
            (raw,) = corrections.raw_messages([now.id])
            learner.record([learner.prepare(raw, was_spam, teacher, visit.site.read(raw))])


def _domains(scope: Scope, recipients: Sequence[str]) -> Sequence[str | None]:
    """Those of the scope that the message was for, else all. None is the whole site."""
    hosts = {each for recipient in recipients for each in domain_and_parents(host_of(recipient))}
    return [each for each in scope.domains if each in hosts] or scope.domains or [None]


def _teacher(domain: str | None) -> Domain | None:
    return Domain(domain) if domain else None
