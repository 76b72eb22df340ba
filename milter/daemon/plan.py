"""What the settings ask the daemon to serve, checked as a whole before any worker acts on it.

Settings that do not fit together raise PostsiftError.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from milter.checks import site_checks
from milter.checks.gateways import Arrivals
from milter.checks.lists.site_lists import AddedEntries
from milter.config.endpoints import Address
from milter.config.settings import Settings
from milter.daemon.privileges import serving_account
from milter.frontends import FrontEnd
from milter.frontends.milter.connection import MilterConnection
from milter.frontends.spamd.connection import SpamdConnection
from milter.frontends.spamd.delivery import DeliveryConnection
from milter.pipeline.checking import Checks
from spam_model.errors import PostsiftError

MAX_WORKERS = 128
LISTS_STAY = "changes to the allow and block lists are not in use"
_NEED_DNS = ("dns_lists", "outside_senders", "reject_forged")


@dataclass(frozen=True, slots=True)
class Listener:
    """An address that is served, with the name of its setting."""

    name: str
    address: Address
    front_end: FrontEnd


@dataclass(frozen=True, slots=True)
class Plan:
    settings: Settings
    state: Path
    checks: Checks
    listeners: list[Listener]


def make_plan(
    settings: Settings, arrivals: Arrivals | None = None, added: AddedEntries | None = None
) -> Plan:
    """Binds nothing, asks nothing of DNS, and loads no model."""
    if settings.workers > MAX_WORKERS:
        raise PostsiftError(f"workers: at most {MAX_WORKERS}. One for each core is enough.")
    if settings.max_held_bytes < settings.max_message_bytes:
        raise PostsiftError(
            "max_held_bytes is below max_message_bytes, so a large message could never pass. "
            "Raise the first, or lower the second."
        )
    if any(network.prefixlen == 0 for network in settings.trusted_relays):
        raise PostsiftError("trusted_relays lists the whole internet. List only your own relays.")
    checks = site_checks(settings, arrivals=arrivals, added=added)
    return Plan(settings, settings.state_folder, checks, _listeners(settings))


def doubts(settings: Settings) -> Iterator[str]:
    """Settings that can be served, but are likely mistakes."""
    for name in _NEED_DNS if settings.dns is None else ():
        if getattr(settings, name):
            yield f'{name} does nothing while dns is "off". Remove one of the two.'
    if settings.sees_all_outgoing and not settings.correspondent_days:
        yield 'sees_all_outgoing does nothing while correspondent_days is "off".'
    for name, own in settings.all_thresholds.items():
        whose = f"{name and ' for '}{name}"
        for key, fate in (("reject_at", "refused"), ("quarantine_at", "kept")):
            if (threshold := getattr(own, key)) is not None and threshold < own.tag_at:
                yield (
                    f"{key} ({threshold:g}) is below tag_at ({own.tag_at:g}){whose}, so mail that "
                    f'is not spam is {fate}. Raise {key}, or set it to "off".'
                )
    reject_at, quarantine_at = settings.reject_at, settings.quarantine_at
    if reject_at and quarantine_at and reject_at <= quarantine_at and not settings.after_queue:
        yield (
            f"reject_at ({reject_at:g}) comes first, so no score reaches quarantine_at "
            f"({quarantine_at:g}). Lower quarantine_at, or raise reject_at."
        )
    if settings.has_quarantine and not (settings.milter or settings.listen):
        yield "the quarantine does nothing for spamd, whose caller keeps the message."
    if settings.history_content != "none" and not settings.history_days:
        yield 'history_content does nothing while history_days is "off".'
    if settings.database_password_file and not settings.database:
        yield "database_password_file does nothing while database is not set."
    if not settings.can_verify_senders:
        yield from _needing_checks(settings)


def _needing_checks(settings: Settings) -> Iterator[str]:
    fix = 'Remove dns = "off", or name a verifier in trusted_verifiers.'
    if settings.allow_files:
        yield f"only the networks in allow_files count while senders go unchecked. {fix}"
    for rule in settings.rules:
        if any(each.coverage for each in rule.conditions):
            yield f"the rule {rule.name} asks for checks of the sender, which are off. {fix}"


def _listeners(settings: Settings) -> list[Listener]:
    listeners = []
    if settings.listen:
        from milter.frontends.smtp import SmtpProxy  # megabytes that a milter does not need

        account = settings.deliver_to and serving_account(settings.user, settings.state_folder)
        proxy = SmtpProxy(settings, (account.uid, account.gid) if account else None)
        listeners.append(Listener("listen", settings.listen, proxy.connection))
    elif settings.relay or settings.deliver_to:
        raise PostsiftError("the SMTP proxy has a next hop but no address: add --listen HOST:PORT")
    if settings.milter:
        listeners.append(Listener("milter", settings.milter, MilterConnection))
    if settings.spamd:
        spamd = partial(SpamdConnection, may_tell=settings.allow_tell)
        listeners.append(Listener("spamd", settings.spamd, spamd))
    if not listeners:
        raise PostsiftError(
            "nothing to serve: give --milter, --spamd or --listen, or set one in the config. "
            "For example: postsift serve --milter 127.0.0.1:8891"
        )
    if settings.learn_socket:
        spamd = partial(SpamdConnection, may_tell=True)
        listeners.append(Listener("learn_socket", settings.learn_socket, spamd))
    if settings.delivery_socket:
        listeners.append(Listener("delivery_socket", settings.delivery_socket, DeliveryConnection))
    addresses = [settings.metrics, *(listener.address for listener in listeners)]
    if twice := [address for address in addresses if addresses.count(address) > 1]:
        raise PostsiftError(f"two listeners have the address {twice[0]}: give each its own")
    return listeners
