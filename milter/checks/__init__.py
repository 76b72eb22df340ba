"""The checks, each of which gives findings, and which of them a site's settings turn on."""

from functools import partial

from milter.checks.auth_results import verifiers_results
from milter.checks.sender_lists import SenderLists
from milter.config.settings import Settings
from milter.pipeline.checking import MAX_WAIT_SECONDS, Checks, Lookup
from milter.pipeline.envelope import Envelope
from spam_model.errors import PostsiftError
from spam_model.learning.site_config import SiteConfig


def site_checks(settings: Settings) -> Checks:
    """Settings that would let forged mail through raise PostsiftError."""
    names = [entry for entry in settings.allow if isinstance(entry, str)]
    if names and not settings.trusted_verifiers:
        raise PostsiftError(
            f"allow: anyone can forge {names[0]} in From, so that entry needs a DKIM or SPF "
            "pass in an Authentication-Results header. Run a verifier such as OpenDKIM before "
            "postsift and name it in trusted_verifiers, or allow the sender's network instead."
        )
    has_lists = settings.allow or settings.block
    matchers = [SenderLists(settings.allow, settings.block).match] if has_lists else []
    return Checks(_lookups(settings), matchers, min(MAX_WAIT_SECONDS, settings.scoring_seconds))


def site_config(settings: Settings) -> SiteConfig:
    """For stored mail. The lists are left out: they overrule a score, and are no part of it."""
    check = partial(Checks(_lookups(settings)).look_up_and_wait, envelope=Envelope("stored"))
    return SiteConfig(settings.trusted_users, settings.quorum, settings.subject_tag, check)


def _lookups(settings: Settings) -> list[Lookup]:
    verifiers = {name.lower().partition("/")[0] for name in settings.trusted_verifiers}
    return [partial(verifiers_results, verifiers)] if verifiers else []
