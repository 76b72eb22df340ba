"""Every setting, with its default and its kind. deploy/postsift.toml explains each one.

A field's name is its key in the config file and, with dashes, its flag. Its annotation carries
the function that reads its value.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from milter.config import endpoints, networks, values
from milter.config.database import from_environment, read_database
from milter.config.dns import Zone, resolvers, wait_seconds, zones
from milter.config.endpoints import LOOPBACK_HOST, Address, TcpAddress
from milter.config.networks import Network
from milter.config.people import Person, person
from milter.config.rules import Rule, RuleAction
from milter.config.values import list_of, one_of, or_off
from spam_model.addressing.addresses import local_part, mailbox_name
from spam_model.addressing.domains import address_host, domain_and_parents

if TYPE_CHECKING:
    from spam_model.store.postgres.address import DatabaseAddress

DEFAULT_METRICS = TcpAddress(LOOPBACK_HOST, 9725)
DEFAULT_CONSOLE = TcpAddress(LOOPBACK_HOST, 9726)
RELAY_IDENTITIES = ("proxy", "xclient", "xforward")
LOG_FORMATS = ("text", "json")
HISTORY_CONTENTS = ("none", "subject", "message")
MEBIBYTE = 1 << 20


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The settings that a recipient domain or a user may have of its own."""

    tag_at: float
    reject_at: float | None
    subject_tag: str | None = None
    quarantine_at: float | None = None


@dataclass(frozen=True, slots=True)
class OutgoingLimits:
    """The settings in [outgoing], which a login may have of its own."""

    recipients_per_hour: Annotated[int | None, or_off(values.count)] = None
    hold_at: Annotated[float | None, or_off(values.number)] = None


@dataclass(frozen=True, slots=True)
class Settings:
    # The daemon
    model: Annotated[Path | None, values.path] = None
    state: Annotated[Path | None, values.path] = None
    database: Annotated["DatabaseAddress | None", read_database] = field(
        default_factory=from_environment
    )
    database_password_file: Annotated[Path | None, values.path] = None
    workers: Annotated[int, values.count] = 1
    user: Annotated[str | None, values.text] = None
    hostname: Annotated[str | None, networks.domain] = None

    # The SMTP proxy
    listen: Annotated[TcpAddress | None, endpoints.tcp_address] = None
    relay: Annotated[TcpAddress | None, endpoints.tcp_address] = None
    relay_identity: Annotated[str | None, one_of(*RELAY_IDENTITIES)] = None
    deliver_to: Annotated[Path | None, values.path] = None
    deliver_domains: Annotated[tuple[str, ...], list_of(networks.domain)] = ()
    tls_cert: Annotated[Path | None, values.path] = None
    tls_key: Annotated[Path | None, values.path] = None
    postfix_hosts: Annotated[tuple[Network, ...], list_of(networks.network)] = ()
    """If any are listed, only they may connect to the proxy."""
    trusted_proxies: Annotated[tuple[Network, ...], list_of(networks.network)] = ()
    """Load balancers, which send a PROXY protocol header."""
    after_queue: Annotated[bool, values.switch] = False

    # The milter and spamd
    milter: Annotated[Address | None, endpoints.address] = None
    spamd: Annotated[Address | None, endpoints.address] = None
    delivery_socket: Annotated[Path | None, values.path] = None
    allow_tell: Annotated[bool, values.switch] = False
    socket_group: Annotated[str | None, values.text] = None

    # Policy
    tag_at: Annotated[float, values.tenths] = 5.0
    reject_at: Annotated[float | None, or_off(values.number)] = None
    quarantine_at: Annotated[float | None, or_off(values.number)] = None
    trial: Annotated[bool, values.switch] = False
    subject_tag: Annotated[str | None, or_off(values.ascii_text)] = None
    exempt_networks: Annotated[tuple[Network, ...], list_of(networks.network)] = ()
    allow: Annotated[tuple[str | Network, ...], list_of(networks.list_entry)] = ()
    block: Annotated[tuple[str | Network, ...], list_of(networks.list_entry)] = ()
    allow_files: Annotated[tuple[Path, ...], list_of(values.path)] = ()
    block_files: Annotated[tuple[Path, ...], list_of(values.path)] = ()
    rule_files: Annotated[tuple[Path, ...], list_of(values.path)] = ()
    rules: tuple[Rule, ...] = ()
    domains: Mapping[str, Thresholds] = field(default_factory=dict)
    users: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Only what each sets. The rest is its domain's, and a bare login has no one domain."""

    # The quarantine
    quarantine_days: Annotated[int, values.days] = 30
    max_quarantine_bytes: Annotated[int, values.count] = 2048 * MEBIBYTE
    release_to: Annotated[TcpAddress | None, endpoints.tcp_address] = None
    release_outgoing_to: Annotated[TcpAddress | None, endpoints.tcp_address] = None

    # Senders
    dns: Annotated[tuple[TcpAddress, ...] | None, or_off(resolvers)] = ()
    """Empty for the machine's own resolvers."""
    dns_seconds: Annotated[float, wait_seconds] = 4.0
    dns_lists: Annotated[tuple[Zone, ...], zones] = ()
    trusted_relays: Annotated[tuple[Network, ...], list_of(networks.network)] = ()
    trusted_verifiers: Annotated[tuple[str, ...], list_of(values.word)] = ()
    local_domains: Annotated[tuple[str, ...], list_of(networks.domain)] = ()
    outside_senders: Annotated[tuple[str | Network, ...], list_of(networks.sender)] = ()
    protected_names: Annotated[tuple[Person, ...], list_of(person)] = ()
    reject_forged: Annotated[bool, values.switch] = False

    # The site's people
    correspondent_days: Annotated[int | None, or_off(values.days)] = 365
    sees_all_outgoing: Annotated[bool, values.switch] = False
    outgoing: OutgoingLimits = OutgoingLimits()
    logins: Mapping[str, OutgoingLimits] = field(default_factory=dict)
    """From [outgoing.logins], in lower case."""

    # Learning
    learn_socket: Annotated[Path | None, values.path] = None
    trusted_users: Annotated[tuple[str, ...], list_of(values.word)] = ()
    quorum: Annotated[int, values.count] = 2

    # Limits. Those on connections and on bytes held count in each worker.
    max_message_bytes: Annotated[int, values.count] = 50 * MEBIBYTE
    max_held_bytes: Annotated[int, values.count] = 256 * MEBIBYTE
    max_connections: Annotated[int, values.count] = 4000
    max_client_connections: Annotated[int, values.count] = 100
    idle_seconds: Annotated[float, values.seconds] = 300.0
    message_seconds: Annotated[float, values.seconds] = 1800.0
    """The longest that one message may take to arrive, however steadily it drips."""
    relay_seconds: Annotated[float, values.seconds] = 600.0
    """The longest wait for one reply of the next hop. RFC 5321, 4.5.3.2.6 asks this for the last.

    A next hop that is given up on may still deliver the message, and each retry of it too.
    """
    scoring_seconds: Annotated[float, values.seconds] = 10.0
    stop_seconds: Annotated[float, values.seconds] = 60.0

    # Records
    log_format: Annotated[str, one_of(*LOG_FORMATS)] = "text"
    history_days: Annotated[int | None, or_off(values.count)] = 14
    history_content: Annotated[str, one_of(*HISTORY_CONTENTS)] = "none"
    history_content_days: Annotated[int, values.days] = 7
    metrics: Annotated[TcpAddress | None, or_off(endpoints.tcp_address)] = DEFAULT_METRICS

    # The console
    console: Annotated[TcpAddress, endpoints.tcp_address] = DEFAULT_CONSOLE
    console_hosts: Annotated[tuple[str, ...], list_of(endpoints.host)] = ()

    @property
    def thresholds(self) -> Thresholds:
        """For recipients whose domain has none of its own."""
        return Thresholds(self.tag_at, self.reject_at, self.subject_tag, self.quarantine_at)

    def thresholds_of(self, recipient: str) -> Thresholds:
        """The user's, on top of those of the nearest domain that has any."""
        names = domain_and_parents(address_host(recipient))
        found = next(filter(None, map(self.domains.get, names)), self.thresholds)
        name = mailbox_name(recipient)
        own = {**self.users.get(local_part(name), {}), **self.users.get(name, {})}
        return replace(found, **own) if own else found

    @property
    def all_thresholds(self) -> dict[str, Thresholds]:
        """The site's under "", and then each domain's and user's."""
        by_user = {user: self.thresholds_of(user) for user in self.users}
        return {"": self.thresholds, **self.domains, **by_user}

    @property
    def has_quarantine(self) -> bool:
        return (
            any(own.quarantine_at is not None for own in self.all_thresholds.values())
            or self.holds_outgoing
            or any(rule.action is RuleAction.QUARANTINE for rule in self.rules)
        )

    @property
    def holds_outgoing(self) -> bool:
        return any(own.hold_at is not None for own in (self.outgoing, *self.logins.values()))

    @property
    def can_verify_senders(self) -> bool:
        """Whether SPF and DKIM are checked at all, by us or by a verifier before us."""
        return self.dns is not None or bool(self.trusted_verifiers)

    def limits_of(self, login: str) -> OutgoingLimits:
        """`login` is in lower case."""
        return self.logins.get(login) or self.logins.get(local_part(login), self.outgoing)

    def limit_of(self, login: str) -> int | None:
        """In recipients an hour."""
        return self.limits_of(login).recipients_per_hour

    @property
    def subject_tags(self) -> str | None:
        """Every one that the site's mail may carry, one a line."""
        tags = {each.subject_tag for each in (self.thresholds, *self.domains.values())}
        tags.update(own.get("subject_tag") for own in self.users.values())
        return "\n".join(sorted(filter(None, tags), key=lambda tag: (-len(tag), tag))) or None

    @property
    def subject_days(self) -> int:
        """How long the history keeps subjects, and messages if it keeps those."""
        is_kept = self.history_content != "none"
        return min(self.history_content_days, self.history_days or 0) if is_kept else 0

    @property
    def own_name(self) -> str:
        return self.hostname or os.uname().nodename.lower()

    @property
    def store_place(self) -> str:
        """For messages."""
        return str(self.database or self.state_folder)

    @property
    def state_folder(self) -> Path:
        from platformdirs import user_data_path  # slow, and `text` has no use for it

        return self.state or user_data_path("postsift")
