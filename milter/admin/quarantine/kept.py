"""Finding and deleting kept messages."""

from collections.abc import Sequence

from milter.config.settings import Settings
from milter.config.stores import site_store
from milter.pipeline.verdict import Cause
from milter.records.rows import storable
from spam_model.errors import PostsiftError
from spam_model.findings import Fact, unpack_findings
from spam_model.store.folder import Store
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.search import Search

WAIT_SECONDS = 30


def store_of(settings: Settings) -> Store:
    return site_store(settings, WAIT_SECONDS)


def kept_message(settings: Settings, given_id: str) -> KeptMessage:
    """By our id or by Postfix's. Raises PostsiftError."""
    quarantine, id_ = store_of(settings).quarantine, storable(given_id.strip())
    if found := quarantine.get(id_.upper()):
        return found
    queued = quarantine.find(Search(term=id_), released=True) if id_ else []
    if len(same := [each for each in queued if each.verdict.queue_id == id_]) == 1:
        return same[0]
    raise PostsiftError(
        f"the quarantine in {settings.store_place} has no message {id_!r}. "
        "`postsift quarantine list` gives the ids."
    )


def content_of(settings: Settings, message: KeptMessage) -> bytes:
    if (raw := store_of(settings).quarantine.raw(message.verdict.id)) is None:
        raise PostsiftError(f"{message.verdict.id} has just been deleted")
    return raw


def delete(settings: Settings, message: KeptMessage) -> None:
    store_of(settings).quarantine.delete(message.verdict.id)


def delete_for(settings: Settings, message: KeptMessage, recipients: Sequence[str]) -> None:
    """It stays while anyone else waits for it."""
    store, id_, leaving = store_of(settings), message.verdict.id, set(recipients)
    with store.passes.issued(id_, ()):  # so that no release is under way
        if others := [each for each in kept_message(settings, id_).waiting if each not in leaving]:
            store.quarantine.set_waiting(id_, others)
        else:
            store.quarantine.delete(id_)


def standing_order(message: KeptMessage) -> str:
    """The list entry or the rules that had it kept, which no correction overrules. Else ""."""
    findings = unpack_findings(message.verdict.findings)
    if message.verdict.cause == Cause.BLOCK_LIST:
        entries = (detail for fact, detail in findings if fact is Fact.BLOCK_LIST)
        return f"the block list's entry {next(entries, '')}"
    if message.verdict.cause == Cause.RULE:
        return f"a rule: {', '.join(name for fact, name in findings if fact is Fact.RULE)}"
    return ""
