"""Doctor's judgement of the ways by which kept mail is released."""

from collections.abc import Iterator
from pathlib import Path

from milter.admin.diagnosis import Diagnosis, Level
from milter.admin.postfix_services import Postfix
from milter.admin.quarantine.way_back import SMTP_PORT, hand_over, way_back
from milter.config.settings import Settings
from spam_model.errors import PostsiftError


def probe_ways_back(settings: Settings) -> Iterator[Diagnosis]:
    """Goes as far as MAIL."""
    ways = [way_back(settings)]
    if settings.holds_outgoing:
        ways.append(way_back(settings, is_outgoing=True))
    for way in dict.fromkeys(ways):
        try:
            hand_over(settings, way, "", [], b"", b"")
            yield Diagnosis(Level.OK, "quarantine", f"it releases to {way.place}")
        except PostsiftError as error:
            yield Diagnosis(Level.FAILED, "quarantine", f"it cannot release to {error}")


def postfix_warnings(postfix: Postfix, settings: Settings) -> Iterator[str]:
    """Postfix takes released mail for that of a local program."""
    if not settings.has_quarantine:
        return
    place = way_back(settings).place
    if isinstance(place, Path) or not place.is_loopback:
        return
    for smtpd in postfix.running("smtpd"):
        if smtpd.port == str(place.port) or (smtpd.port == "smtp" and place.port == SMTP_PORT):
            others = len(smtpd.milters) > len(smtpd.milters_at(settings.milter))
            if smtpd.words("local_header_rewrite_clients") or (others and not smtpd.skips_milters):
                yield (
                    f"released mail enters by {smtpd.name} as a local program's, so its headers "
                    "may be rewritten or signed. Add the service in docs/quarantine.md."
                )
