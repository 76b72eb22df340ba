"""Releasing a kept message.

A recipient stops waiting only after the mail system has taken the message. So a crash can deliver
it twice, and can never lose it.
"""

import time
from collections.abc import Sequence
from contextlib import suppress

from milter.admin.quarantine.kept import content_of, kept_message, store_of
from milter.admin.quarantine.way_back import Handover, hand_over, way_back
from milter.config.settings import Settings
from milter.pipeline.keeping import pass_header
from milter.pipeline.verdict import Action, Cause
from milter.records.rows import storable
from spam_model.addressing.addresses import local_part, mailbox_name
from spam_model.errors import PostsiftError
from spam_model.store.folder import Store
from spam_model.store.quarantine.messages import KeptMessage


def release(
    settings: Settings, message: KeptMessage, only: Sequence[str] = (), *, exactly: bool = False
) -> Handover:
    """To all who still wait for it, or to `only` those. Whoever is refused goes on waiting.

    Unless `exactly`, a name stands for all of that mailbox's addresses.
    """
    store, id_ = store_of(settings), message.verdict.id
    with store.passes.issued(id_, message.verdict.recipients.split("\n")) as token:
        message = kept_message(settings, id_)  # another release may have come first
        way, raw = way_back(settings, message.is_outgoing), content_of(settings, message)
        sender, header = message.verdict.sender, pass_header(id_, token)
        chosen = _among(message, only) if exactly else _chosen(message, only)
        handover = hand_over(settings, way, sender, chosen, header, raw)
        if handover.taken:
            taken = set(handover.taken)
            waiting = [each for each in message.waiting if each not in taken]
            try:
                store.quarantine.set_waiting(id_, waiting)
            except PostsiftError as error:
                raise PostsiftError(f"{id_} was delivered, but is still listed: {error}") from error
            _record(settings, store, message, handover)
    return handover


def _among(message: KeptMessage, recipients: Sequence[str]) -> list[str]:
    waiting = set(message.waiting)
    if not (chosen := [each for each in recipients if each in waiting]):
        raise PostsiftError(f"{message.verdict.id} has been released already")
    return chosen


def _chosen(message: KeptMessage, only: Sequence[str]) -> list[str]:
    id_ = message.verdict.id
    if not message.waiting:
        raise PostsiftError(f"{id_} has been released already")
    names = {each: {mailbox_name(each), local_part(mailbox_name(each))} for each in message.waiting}
    asked = set(map(mailbox_name, only))
    if strangers := asked.difference(*names.values()):
        raise PostsiftError(
            f"{id_} is not kept for {min(strangers)}, but for {', '.join(message.waiting[:10])}"
        )
    return [each for each in message.waiting if not asked or asked & names[each]]


def _record(settings: Settings, store: Store, message: KeptMessage, handover: Handover) -> None:
    row = message.verdict._replace(
        time=time.time(),
        queue_id="",
        via="release",
        recipients="\n".join(handover.taken),
        action=Action.ACCEPT.value,
        cause=Cause.RELEASED.value,
        outcome=storable(handover.reply),
        reasons="",
        findings="",
    )
    if not settings.subject_days:
        row = row._replace(subject="", folded_subject="")
    if settings.history_days:
        with suppress(PostsiftError):  # `status` and the daemon say what is wrong with it
            store.history.add([row], None)
