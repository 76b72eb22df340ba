"""The SMTP proxy. It holds no queue: a client gets 250 only once its message is safe.

    client ─▶ connection ─▶ session ─▶ the filter ─▶ relay ─▶ link ─▶ Postfix
                                                  └▶ maildir

This module checks the proxy's settings. Any that could make an open relay stop the start.
"""

import ssl
from pathlib import Path

from milter.config.settings import Settings
from milter.frontends import Services
from milter.frontends.smtp.forwarding import DECIDING_IDENTITIES
from milter.frontends.smtp.maildir import Maildir, Owner
from milter.frontends.smtp.relay import Relay
from milter.frontends.smtp.session import Session
from spam_model.errors import PostsiftError


class SmtpProxy:
    def __init__(self, settings: Settings, owner: Owner | None) -> None:
        """`owner` gets the Maildir, if one is made."""
        _check_next_hop(settings)
        _refuse_open_relay(settings)
        self._hostname = settings.own_name
        self._tls = _load_certificate(settings.tls_cert, settings.tls_key)
        self._next_hop: Relay | Maildir
        if settings.relay:
            self._next_hop = Relay(settings.relay, settings.relay_identity, self._hostname)
        elif settings.deliver_to:
            self._next_hop = Maildir(settings.deliver_to, settings.deliver_domains, owner)

    def connection(self, services: Services) -> Session:
        return Session(services, self._next_hop.delivery(), self._hostname, self._tls)


def _check_next_hop(settings: Settings) -> None:
    if bool(settings.relay) == bool(settings.deliver_to):
        raise PostsiftError(
            "--listen needs one next hop: --relay HOST:PORT or --deliver-to MAILDIR."
        )
    if settings.relay_identity and not settings.relay:
        raise PostsiftError("--relay-identity needs --relay. A Maildir takes no identity.")
    listen, relay = settings.listen, settings.relay
    if listen and relay and listen.port == relay.port:
        everywhere = listen.host in ("0.0.0.0", "::")
        if listen == relay or (everywhere and relay.is_loopback):
            raise PostsiftError(f"--relay {relay} is the proxy itself. Name Postfix's port.")


def _refuse_open_relay(settings: Settings) -> None:
    for name in ("postfix_hosts", "trusted_proxies"):
        if any(network.prefixlen == 0 for network in getattr(settings, name)):
            raise PostsiftError(f"{name} lists the whole internet. List only your own hosts.")
    local_only = settings.listen and settings.listen.is_loopback and not settings.trusted_proxies
    if local_only or settings.postfix_hosts:
        return
    if settings.relay and settings.relay_identity not in DECIDING_IDENTITIES:
        raise PostsiftError(
            f"Listening on {settings.listen} would make an open relay, since Postfix would take "
            "every client for this host. Add --relay-identity proxy (or xclient), or list who "
            "may connect in --postfix-hosts, or listen on 127.0.0.1 alone."
        )
    if settings.deliver_to and not settings.deliver_domains:
        raise PostsiftError(
            f"Listening on {settings.listen} would take anyone's mail for any domain, like an "
            "open relay. List your domains in --deliver-domains, or listen on 127.0.0.1 alone."
        )


def _load_certificate(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key:
            raise PostsiftError("--tls-key needs --tls-cert.")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # With no password given, OpenSSL would ask the terminal for one.
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise PostsiftError(
            f"Cannot load {certificate} with the key in {key or 'that file'}: {error.strerror}. "
            "Give a PEM certificate and its unencrypted key, readable by the daemon's user."
        ) from error
    return context
