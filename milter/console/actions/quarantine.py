"""Releasing and deleting kept mail, for those of its recipients that are the scope's."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from milter.admin.ages import some_of
from milter.admin.quarantine import kept, releasing
from milter.console.actions.recording import recorded
from milter.console.dossier import Dossier
from milter.console.visit import Visit
from spam_model.errors import PostsiftError
from spam_model.store.console.audit_log import DELETED, Change
from spam_model.store.quarantine.messages import KeptMessage

NAMED_RECIPIENTS = 5


def release(visit: Visit, dossier: Dossier, only: Collection[str] = ()) -> Change:
    """Raises PostsiftError if any recipient is refused, even if the others have it."""
    (message, recipients), id_ = _waiting(dossier, only), dossier.id
    attempt = f"Tried to release message {id_}"
    with recorded(visit, f"Released message {id_}.", attempt, message=id_) as draft:
        with _changing(visit, dossier):
            handover = releasing.release(visit.site.settings, message, recipients, exactly=True)
        refusal = next((f"{whom}: {reply}" for whom, reply in handover.refusals.items()), "")
        stays = PostsiftError(f"{id_} stays in the quarantine for {refusal}")
        if not handover.taken:
            raise stays
        draft.amend(summary=f"Released message {id_} to {_named(handover.taken)}.")
    if refusal:
        raise stays
    return draft.change


def delete(visit: Visit, dossier: Dossier) -> Change:
    message, recipients = _waiting(dossier, ())
    summary = f"Deleted message {dossier.id} from the quarantine, for {_named(recipients)}."
    with (
        recorded(visit, summary, message=dossier.id, label=DELETED) as draft,
        _changing(visit, dossier),
    ):
        kept.delete_for(visit.site.settings, message, recipients)
    return draft.change


def _waiting(dossier: Dossier, only: Collection[str]) -> tuple[KeptMessage, list[str]]:
    recipients = [each for each in dossier.waiting if each in only or not only]
    if not (dossier.kept and recipients):
        raise PostsiftError(f"{dossier.id} is not waiting in the quarantine for that recipient")
    return dossier.kept, recipients


@contextmanager
def _changing(visit: Visit, dossier: Dossier) -> Iterator[None]:
    try:
        yield
    except PostsiftError as error:
        raise PostsiftError(dossier.concealer.text(str(error))) from error
    with suppress(PostsiftError):  # it is done, and the index follows by itself
        visit.site.quarantine.catch_up(dossier.verdict.time)


def _named(recipients: Sequence[str]) -> str:
    return some_of(recipients, NAMED_RECIPIENTS)
