"""One message's story, and what can be done about it."""

from typing import Any

from starlette.responses import Response

from milter.admin import lists
from milter.admin.taught import shown, teacher_in_words
from milter.config.networks import in_networks, public_ip
from milter.config.people import SITE
from milter.config.settings import Settings
from milter.console import story
from milter.console.actions.corrections import WORDS
from milter.console.bars import waterfall
from milter.console.dossier import Dossier, dossier_of
from milter.console.preview import preview
from milter.console.scope import host_of
from milter.console.visit import Visit, not_found
from milter.console.wording import explained
from milter.pipeline.headers import body_start
from spam_model.addressing.domains import address_host
from spam_model.errors import PostsiftError
from spam_model.findings import OF_ORDERS, unpack_findings
from spam_model.identity import key_of
from spam_model.model.score import Reason

MAX_RECIPIENTS = 200
MAX_SCOPES = 6
"""Of each kind."""
MAX_HEADER_BYTES = 32 << 10


def show(visit: Visit) -> Response:
    visit.site.catch_up()
    dossier, settings = (
        required_dossier(visit, visit.request.path_params["id"]),
        visit.site.settings,
    )
    row, bars = dossier.verdict, None
    if row.score is not None:
        reasons = [Reason(**each) for each in row.as_dict()["reasons"]]
        tag_at = settings.thresholds_of(next(iter(dossier.recipients), "")).tag_at
        bars = waterfall(reasons, row.score, tag_at)
    fates, found = story.fates(dossier, settings), unpack_findings(row.findings)
    return visit.page(
        "message",
        dossier=dossier,
        row=row,
        badge=story.badge_of(dossier),
        why=story.why(row, settings, dossier.is_for_several),
        fates=fates[:MAX_RECIPIENTS],
        more_fates=max(0, len(fates) - MAX_RECIPIENTS),
        verification=story.verification(row),
        findings=explained(tuple(each for each in found if each.fact not in OF_ORDERS)),
        orders=explained(tuple(each for each in found if each.fact in OF_ORDERS)),
        releasable=set(dossier.waiting),
        bars=bars,
        senders=[] if row.login else _senders(dossier, settings),
        scopes=_scopes(visit, dossier),
        changes=dossier.changes,
        **_content(visit, dossier),
    )


def required_dossier(visit: Visit, id_: str) -> Dossier:
    site, scope = visit.site, visit.scope
    if dossier := dossier_of(site, scope, id_) or dossier_of(site, scope, id_.upper()):
        return dossier
    days = site.settings.history_days
    kept = f" Verdicts are kept for {days} days." if days else ""
    raise not_found(f"No message with this id is on record for your account.{kept}")


def _content(visit: Visit, dossier: Dossier) -> dict[str, Any]:
    """The headers name other recipients, so only the site's administrator sees them."""
    values: dict[str, Any] = {"preview": None, "headers": "", "lessons": [], "content_fault": ""}
    try:
        if not ((raw := dossier.content) and (mail := dossier.mail())):
            return values
        values["preview"] = preview(mail)
    except PostsiftError as error:
        return values | {"content_fault": str(error)}
    if visit.scope.is_site:
        top = raw[:MAX_HEADER_BYTES]
        values["headers"] = top[: body_start(top)].decode(errors="replace").strip()
    values["lessons"] = [
        (teacher_in_words(shown(each.user)), WORDS[bool(each.spam)], each.time)
        for each in visit.site.store.corrections.with_keys([key_of(raw)])
        if visit.scope.has(shown(each.user))
    ]
    return values


def _senders(dossier: Dossier, settings: Settings) -> list[tuple[str, str]]:
    """Each list entry that would match it, with what that stands for."""
    row, found = dossier.verdict, {}
    address = row.author or row.sender
    # An entry for the site's own relay would hold for all mail.
    is_outside = public_ip(row.client) and not in_networks(row.client, settings.trusted_relays)
    for written, meaning in (
        (address, "this address"),
        (address_host(address), "its whole domain"),
        (row.client if is_outside else "", "the sending server"),
    ):
        try:
            found[lists.entry_name(written)] = meaning
        except PostsiftError:
            continue
    return list(found.items())


def _scopes(visit: Visit, dossier: Dossier) -> list[str]:
    """Whose lists the sender could be put on, from the narrowest."""
    own = list(filter(visit.scope.has, dossier.recipients))
    scopes = []
    for kind in (own, [f"@{host}" for host in map(host_of, own) if host]):
        for written in list(dict.fromkeys(kind))[:MAX_SCOPES]:
            try:
                scopes.append(lists.scope_name(written))
            except PostsiftError:
                continue
    return [*dict.fromkeys(scopes), *[SITE] * visit.scope.is_site]
