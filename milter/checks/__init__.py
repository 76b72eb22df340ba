"""The checks, each of which gives findings, and which of them a site's settings turn on."""

from typing import TYPE_CHECKING

from milter.checks.auth_results import Verifiers
from milter.checks.impersonation import Impersonation
from milter.checks.lists.site_lists import AddedEntries
from milter.checks.local_domains import LocalDomains
from milter.checks.orders import SiteOrders
from milter.checks.recorded_findings import recorded_findings
from milter.config.settings import Settings
from milter.pipeline.checking import Checks, Lookups, Matcher
from milter.pipeline.envelope import Envelope
from spam_model.errors import PostsiftError
from spam_model.findings import Findings
from spam_model.learning.site_config import SiteConfig
from spam_model.reading.mail import Mail

if TYPE_CHECKING:
    from milter.checks.gateways import Arrivals


def site_checks(
    settings: Settings,
    *,
    use_dns: bool = True,
    arrivals: "Arrivals | None" = None,
    added: AddedEntries | None = None,
) -> Checks:
    """Settings that would let forged mail through, or could not work, raise PostsiftError."""
    names = [entry for entry in settings.allow if isinstance(entry, str)]
    if names and not settings.can_verify_senders:
        raise PostsiftError(
            f"allow: anyone can forge {names[0]} in From, so that entry needs SPF or DKIM to be "
            'checked. Remove dns = "off", or name a verifier such as OpenDKIM in '
            "trusted_verifiers, or allow the sender's network instead."
        )
    local_domains = LocalDomains(settings.local_domains)
    lookups: Lookups = Verifiers(settings.trusted_verifiers)
    if use_dns and settings.dns is not None:
        from milter.checks.dns_lookups import DnsLookups  # its libraries are slow to load

        lookups = DnsLookups(settings, local_domains, arrivals)
    matchers = _impersonation(settings, local_domains)
    return Checks(lookups, matchers, settings.trusted_relays, orders=SiteOrders(settings, added))


def site_config(settings: Settings) -> SiteConfig:
    """For stored mail. Lists and rules are left out: they are no part of the model's score."""
    verifiers, envelope = Verifiers(settings.trusted_verifiers), Envelope("stored")
    checks = Checks(matchers=_impersonation(settings, LocalDomains(settings.local_domains)))
    name = settings.own_name

    def check(mail: Mail) -> Findings:
        recorded = () if settings.dns is None else recorded_findings(name, mail)
        return checks.match(mail, envelope, recorded or verifiers.findings(mail, envelope))

    return SiteConfig(settings.trusted_users, settings.quorum, settings.subject_tags, check)


def _impersonation(settings: Settings, local_domains: LocalDomains) -> list[Matcher]:
    if not (settings.local_domains or settings.protected_names):
        return []
    return [Impersonation(local_domains, settings.protected_names).match]
