"""Releasing and deleting kept mail, for those of its recipients that are the scope's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from milter.admin.quarantine import kept
from milter.console.actions.recording import Draft, recorded
from milter.console.dossier import Dossier
from milter.console.visit import Visit
from spam_model.errors import PostsiftError
from spam_model.store.console.audit_log import Change
from spam_model.store.quarantine.messages import KeptMessage

NAMED_RECIPIENTS = 5


def release(visit: Visit, dossier: Dossier, only: Sequence[str] = ()) -> Change:
    """Raises PostsiftError if any recipient is refused, even if the others have it."""
    message, recipients = _waiting(dossier, only)
    with _changing(visit, dossier, f"Released message {dossier.id}.") as draft:
        taken, refusals, _ = kept.release(visit.site.settings, message, recipients)
        refusal = next((f"{whom}: {reply}" for whom, reply in refusals.items()), "")
        stays = PostsiftError(f"{dossier.id} stays in the quarantine for {refusal}")
        if not taken:
            raise stays
        draft.amend(summary=f"Released message {dossier.id} to {_named(taken)}.")
    if refusals:
        raise stays
    return draft.change


def delete(visit: Visit, dossier: Dossier) -> Change:
    message, recipients = _waiting(dossier, ())
    summary = f"Deleted message {dossier.id} from the quarantine, for {_named(recipients)}."
    with _changing(visit, dossier, summary) as draft:
        kept.delete_for(visit.site.settings, message, recipients)
    return draft.change


def _waiting(dossier: Dossier, only: Sequence[str]) -> tuple[KeptMessage, list[str]]:
    """Never with no recipient, which would stand for all of every domain."""
    recipients = [each for each in dossier.waiting if each in only or not only]
    if not (dossier.kept and recipients):
        raise PostsiftError(f"{dossier.id} is not waiting in the quarantine for that recipient")
    return dossier.kept, recipients


@contextmanager
def _changing(visit: Visit, dossier: Dossier, summary: str) -> Iterator[Draft]:
    try:
        with recorded(visit, summary, message=dossier.id) as draft:
            yield draft
    except PostsiftError as error:
        raise PostsiftError(dossier.conceal(str(error))) from error
    visit.site.quarantine.catch_up(dossier.verdict.time)


def _named(recipients: Sequence[str]) -> str:
    more = len(recipients) - NAMED_RECIPIENTS
    return ", ".join(recipients[:NAMED_RECIPIENTS]) + (f" and {more} more" if more > 0 else "")
