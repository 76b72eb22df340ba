"""Every setting, with its default and its kind. deploy/postsift.toml explains each one.

A field's name is its key in the config file and, with dashes, its flag.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from milter import values
from milter.addresses import LOOPBACK_HOST, Address, Network, TcpAddress
from milter.values import list_of, one_of, or_off

DEFAULT_METRICS = TcpAddress(LOOPBACK_HOST, 9725)
RELAY_IDENTITIES = ("proxy", "xclient", "xforward")
LOG_FORMATS = ("text", "json")
MEBIBYTE = 1 << 20


def _setting(read: values.Reader, default: Any = None) -> Any:
    return field(default=default, metadata={"read": read})


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The settings that a recipient domain may have of its own."""

    tag_at: float
    reject_at: float | None


@dataclass(frozen=True, slots=True)
class Settings:
    # The daemon
    model: Path | None = _setting(values.path)
    state: Path | None = _setting(values.path)
    workers: int = _setting(values.count, 1)
    user: str | None = _setting(values.text)

    # The SMTP proxy
    listen: TcpAddress | None = _setting(values.tcp_address)
    relay: TcpAddress | None = _setting(values.tcp_address)
    relay_identity: str | None = _setting(one_of(*RELAY_IDENTITIES))
    deliver_to: Path | None = _setting(values.path)
    deliver_domains: tuple[str, ...] = _setting(list_of(values.domain), ())
    tls_cert: Path | None = _setting(values.path)
    tls_key: Path | None = _setting(values.path)
    postfix_hosts: tuple[Network, ...] = _setting(list_of(values.network), ())
    """If any are listed, only they may connect to the proxy."""
    trusted_proxies: tuple[Network, ...] = _setting(list_of(values.network), ())
    """Load balancers, which send a PROXY protocol header."""
    after_queue: bool = _setting(values.switch, False)
    hostname: str | None = _setting(values.domain)

    # The milter and spamd
    milter: Address | None = _setting(values.address)
    spamd: Address | None = _setting(values.address)
    spamd_tell: bool = _setting(values.switch, False)
    socket_group: str | None = _setting(values.text)

    # Policy
    tag_at: float = _setting(values.tenths, 5.0)
    reject_at: float | None = _setting(or_off(values.number))
    trial: bool = _setting(values.switch, False)
    subject_tag: str | None = _setting(or_off(values.ascii_text))
    exempt_networks: tuple[Network, ...] = _setting(list_of(values.network), ())
    allow: tuple[str | Network, ...] = _setting(list_of(values.sender), ())
    block: tuple[str | Network, ...] = _setting(list_of(values.sender), ())
    trusted_verifiers: tuple[str, ...] = _setting(list_of(values.text), ())
    domains: Mapping[str, Thresholds] = field(default_factory=dict)

    # Learning
    trusted_users: tuple[str, ...] = _setting(list_of(values.text), ())

    # Limits. Those on connections and on bytes held count in each worker.
    max_message_bytes: int = _setting(values.count, 50 * MEBIBYTE)
    max_held_bytes: int = _setting(values.count, 256 * MEBIBYTE)
    max_connections: int = _setting(values.count, 4000)
    max_client_connections: int = _setting(values.count, 100)
    idle_seconds: float = _setting(values.positive, 300.0)
    message_seconds: float = _setting(values.positive, 1800.0)
    """The longest that one message may take to arrive, however steadily it drips."""
    relay_seconds: float = _setting(values.positive, 90.0)
    """The longest wait for one reply of the next hop."""
    scoring_seconds: float = _setting(values.positive, 10.0)
    stop_seconds: float = _setting(values.positive, 60.0)

    # Records
    log_format: str = _setting(one_of(*LOG_FORMATS), "text")
    history_days: int | None = _setting(or_off(values.count), 14)
    metrics: TcpAddress | None = _setting(or_off(values.tcp_address), DEFAULT_METRICS)
