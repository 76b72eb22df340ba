"""Doctor's judgement of the ways by which kept mail is released."""

from collections.abc import Iterator
from pathlib import Path

from milter.admin.diagnosis import Diagnosis, Level
from milter.admin.postfix_services import Postfix
from milter.admin.quarantine.way_back import hand_over, way_back
from milter.config.settings import Settings
from spam_model.errors import PostsiftError


def probe_ways_back(settings: Settings) -> Iterator[Diagnosis]:
    """Goes as far as MAIL."""
    for way in dict.fromkeys(way_back(settings, each) for each in _directions(settings)):
        try:
            hand_over(settings, way, "", [], b"", b"")
            yield Diagnosis(Level.OK, "quarantine", f"it releases to {way.place}")
        except PostsiftError as error:
            yield Diagnosis(Level.FAILED, "quarantine", f"it cannot release to {error}")


def postfix_warnings(postfix: Postfix, settings: Settings) -> Iterator[str]:
    """Postfix takes released mail for that of a local program."""
    place = way_back(settings).place
    if not settings.has_quarantine or isinstance(place, Path) or not place.is_loopback:
        return
    for smtpd in postfix.running("smtpd"):
        if smtpd.port == str(place.port) or (smtpd.port == "smtp" and place.port == 25):
            others = len(smtpd.milters) > len(smtpd.milters_at(settings.milter))
            if smtpd.words("local_header_rewrite_clients") or (others and not smtpd.skips_milters):
                yield (
                    f"released mail enters by {smtpd.name} as a local program's, so its headers "
                    "may be rewritten or signed. Add the service in docs/quarantine.md."
                )


def _directions(settings: Settings) -> list[bool]:
    limits = (settings.outgoing, *settings.logins.values())
    return [False, True] if any(own.hold_at is not None for own in limits) else [False]
