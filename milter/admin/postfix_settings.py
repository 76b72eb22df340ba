"""Doctor's reading of main.cf and master.cf, as `postconf` reports them. It changes nothing."""

import os
import re
import shutil
import subprocess
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from milter.admin.diagnosis import Diagnosis, Level
from milter.checks.auth_results import BORDER
from milter.config.endpoints import Address, TcpAddress
from milter.config.settings import Settings
from milter.frontends.smtp.forwarding import DECIDING_IDENTITIES
from milter.pipeline.headers import OUR_FIELDS

RELAY_GUARDS = ("reject_unauth_destination", "defer_unauth_destination", "reject", "defer")
NO_VERIFIER = (
    "no milter runs before postsift, so a sender could forge a trusted verifier's header. "
    "Put the verifier first in smtpd_milters, unless all mail has passed one on another machine."
)
NO_BORDER = (
    "a milter is not shown where a sender's headers begin, so one could pass for a verifier's. "
    "Add the smtpd_data_restrictions in docs/configuration.md."
)
SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
OWN_CLIENTS = (
    "permit_inet_interfaces", "permit_mynetworks", "permit_sasl_authenticated",
    "permit_tls_clientcerts",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Smtpd:
    """One smtpd line of master.cf."""

    name: str
    chrooted: bool
    parameters: Mapping[str, str]
    """Those of main.cf, with this service's own on top."""
    filter_parameters: Mapping[str, str]
    """The same for the service that its content_filter names."""

    @property
    def is_port_25(self) -> bool:
        return self.name.rpartition(":")[2] in ("smtp", "25", "smtpd")  # the last after postscreen

    def words(self, parameter: str) -> list[str]:
        return re.findall(r"[^\s,{}]+", self.parameters.get(parameter, ""))

    def uses(self, parameter: str, address: Address | None, first: bool = False) -> bool:
        """Whether the parameter names this address of ours. A host may go by many names."""
        words = self.words(parameter)[: 1 if first else None]
        if isinstance(address, TcpAddress):
            return any(word.endswith(f":{address.port}") for word in words)
        queue = Path(self.parameters["queue_directory"])
        named = [w.partition(":")[2] for w in words if w.startswith("unix:")]
        paths = [queue / (path.lstrip("/") if self.chrooted else path) for path in named]
        return address is not None and address.resolve() in [path.resolve() for path in paths]


def examine(settings: Settings, folder: Path | None) -> Iterator[Diagnosis]:
    # An ordinary user's PATH may leave out the folder where Postfix's commands are.
    postconf = shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    options = ["-c", str(folder)] if folder else []
    if settings.spamd and postconf:
        yield from _examine_spamass_milter(Path(postconf), options)
    if not settings.milter and (not settings.listen or settings.deliver_to):
        return
    if not postconf:
        yield Diagnosis(
            Level.WARNING, "Postfix", "not on this machine, so its settings are unchecked."
        )
        return
    try:
        services = _read_services([postconf, *options])
    except subprocess.CalledProcessError as error:
        fix = "Mend that, or name the folder of main.cf with --postfix-config."
        yield Diagnosis(Level.FAILED, "Postfix", f"{error.stderr.strip()}. {fix}")
        return
    faults = dict.fromkeys(_faults(settings, services))  # services share most of their faults
    for level, text in faults or [(Level.OK, "it uses postsift, and is no open relay")]:
        yield Diagnosis(level, "Postfix", text)


def _examine_spamass_milter(postconf: Path, options: list[str]) -> Iterator[Diagnosis]:
    """It replaces only the first copy of a header, and never X-Spam-Score, whatever we answer."""
    try:
        services = _read_services([str(postconf), *options])
    except subprocess.CalledProcessError:
        return  # spamd may serve another mail server
    callers = [s for s in services if "spamass" in s.parameters["smtpd_milters"]]
    if not callers:
        return
    tables = re.findall(r"[^\s,{]+(?:\{.*\})?", callers[0].parameters["header_checks"])
    postmap = str(postconf.with_name("postmap"))

    def is_removed(name: bytes) -> bool:
        query = [postmap, *options, "-q", f"{name.decode()}: 0", *tables]
        action = subprocess.run(query, capture_output=True, check=False).stdout
        return action.upper().startswith((b"IGNORE", b"STRIP"))

    if not all(map(is_removed, OUR_FIELDS)):
        fix = "Use postsift's own milter, or add the header_checks in docs/migrating.md."
        yield Diagnosis(
            Level.FAILED, "Postfix", f"spamass-milter keeps forged X-Spam headers. {fix}"
        )


def _read_services(postconf: list[str]) -> list[Smtpd]:
    def ask(option: str) -> list[str]:
        done = subprocess.run(
            [*postconf, option], capture_output=True, text=True, errors="replace", check=True
        )
        return done.stdout.splitlines()

    def parameters(lines: list[str], prefix: str) -> dict[str, str]:
        own = [
            line.removeprefix(prefix).partition("=") for line in lines if line.startswith(prefix)
        ]
        return {name.strip(): value.strip() for name, _, value in own}

    main, overrides = parameters(ask("-x"), ""), ask("-xP")
    # Before compatibility level 1, a "-" in the chroot column meant yes.
    chroot = ("y", "-") if main.get("compatibility_level") == "0" else ("y",)

    def smtpd(name: str, kind: str, jail: str) -> Smtpd:
        own = ChainMap(parameters(overrides, f"{name}/{kind}/"), main)
        transport = own["content_filter"].partition(":")[0]
        of_filter = ChainMap(parameters(overrides, f"{transport}/unix/"), main)
        return Smtpd(name, jail in chroot, own, of_filter)

    return [
        smtpd(name, kind, jail)
        for name, kind, _, _, jail, _, _, command, *_ in map(str.split, ask("-M"))
        if command == "smtpd"
    ]


def _faults(settings: Settings, services: list[Smtpd]) -> Iterator[tuple[Level, str]]:
    used = settings.relay_identity in DECIDING_IDENTITIES  # the next hop's probe covers that
    for smtpd in services:
        yield from _relay_faults(smtpd)
        yield from _ipv6_faults(smtpd, settings)
        if smtpd.uses("smtpd_milters", settings.milter):
            used = True
            yield from _milter_faults(smtpd)
            if settings.trusted_verifiers and smtpd.uses(
                "smtpd_milters", settings.milter, first=True
            ):
                yield Level.WARNING, NO_VERIFIER
            if settings.trusted_verifiers and not any(
                BORDER in v for v in smtpd.parameters.values()
            ):
                yield Level.WARNING, NO_BORDER
        for parameter in ("smtpd_proxy_filter", "content_filter"):
            if smtpd.uses(parameter, settings.listen):
                used = True
                if settings.relay and smtpd.name.rpartition(":")[2] == str(settings.relay.port):
                    yield Level.FAILED, f"mail would loop. Add `-o {parameter}=` to {smtpd.name}."
                yield from _hidden_session_faults(smtpd)
        if smtpd.uses("smtpd_proxy_filter", settings.listen):
            yield from _before_queue_faults(smtpd, settings)
        if smtpd.uses("content_filter", settings.listen):
            yield from _after_queue_faults(smtpd, settings)
    if not used:
        text = "it does not use postsift. Add the lines that `postsift setup postfix` prints."
        if isinstance(settings.milter, Path):
            text += " A chrooted smtpd reaches only sockets under its queue folder."
        yield Level.FAILED if settings.milter else Level.WARNING, text


def _relay_faults(smtpd: Smtpd) -> Iterator[tuple[Level, str]]:
    if everyone := [word for word in smtpd.words("mynetworks") if word.endswith("/0")]:
        yield Level.FAILED, f"open relay. Take {everyone[0]} out of mynetworks."
    lists = map(smtpd.words, ("smtpd_relay_restrictions", "smtpd_recipient_restrictions"))
    decisive = [next((w for w in ws if w in (*RELAY_GUARDS, "permit")), "permit") for ws in lists]
    if set(decisive) == {"permit"}:
        fix = "Put reject_unauth_destination in smtpd_relay_restrictions, before any plain permit."
        yield Level.FAILED, f"open relay on {smtpd.name}. {fix}"


def _milter_faults(smtpd: Smtpd) -> Iterator[tuple[Level, str]]:
    if smtpd.words("milter_default_action") == ["reject"]:
        fix = "Set milter_default_action = accept, or tempfail."
        yield Level.FAILED, f"mail would bounce while postsift is down. {fix}"
    if "auth_authen" not in smtpd.words("milter_mail_macros"):
        fix = "Add {auth_authen} to milter_mail_macros."
        yield Level.FAILED, f"your users' outgoing mail would be filtered. {fix}"


def _ipv6_faults(smtpd: Smtpd, settings: Settings) -> Iterator[tuple[Level, str]]:
    listen, relay = settings.listen, settings.relay
    if not (listen and relay and relay.is_loopback and ":" in listen.host):
        return
    if settings.relay_identity in DECIDING_IDENTITIES and smtpd.words("inet_protocols") == ["ipv4"]:
        yield Level.FAILED, "it would turn away every IPv6 client. Set inet_protocols = all."


def _hidden_session_faults(smtpd: Smtpd) -> Iterator[tuple[Level, str]]:
    """See milter.frontends.smtp.trace.is_outgoing."""
    if smtpd.words("smtpd_hide_client_session") != ["yes"]:
        return
    local = smtpd.words("local_header_rewrite_clients")
    if smtpd.is_port_25:
        fix = f"Add `-o smtpd_hide_client_session=no` to {smtpd.name}, as Postfix requires."
        if set(local).issubset(OWN_CLIENTS):
            yield Level.WARNING, f"mail from local_header_rewrite_clients is not filtered. {fix}"
        else:
            yield Level.FAILED, f"strangers' mail could pass for your users'. {fix}"
    elif not any(word == "permit_sasl_authenticated" or "static:" in word for word in local):
        fix = f"Add `-o content_filter= -o smtpd_proxy_filter=` to {smtpd.name}."
        yield Level.FAILED, f"logins are hidden, so your users' mail would be filtered. {fix}"


def _timeout_faults(
    name: str, parameters: Mapping[str, str], settings: Settings
) -> Iterator[tuple[Level, str]]:
    theirs = re.fullmatch(r"(\d+)([smhdw]?)", parameters[name])
    if theirs and int(theirs[1]) * SECONDS_IN[theirs[2]] < settings.relay_seconds:
        fix = f"Set {name} above relay_seconds ({settings.relay_seconds:g})."
        yield Level.WARNING, f"mail that is slow on the way back in would arrive twice. {fix}"


def _before_queue_faults(smtpd: Smtpd, settings: Settings) -> Iterator[tuple[Level, str]]:
    yield from _timeout_faults("smtpd_proxy_timeout", smtpd.parameters, settings)
    if smtpd.words("smtpd_authorized_xforward_hosts"):
        cause = f"after XFORWARD {smtpd.name} adds no Received header, so a login could be forged"
        fix = "Empty its smtpd_authorized_xforward_hosts, unless those hosts add one themselves."
        yield Level.WARNING, f"{cause}. {fix}"


def _after_queue_faults(smtpd: Smtpd, settings: Settings) -> Iterator[tuple[Level, str]]:
    yield from _timeout_faults("smtp_data_done_timeout", smtpd.filter_parameters, settings)
    if not settings.after_queue:
        fix = "Set after_queue = true in postsift's config."
        yield Level.FAILED, f"a rejection after the queue would bounce to a forged sender. {fix}"
    theirs = smtpd.parameters["message_size_limit"]
    if not theirs.isdecimal() or not 0 < int(theirs) <= settings.max_message_bytes:
        fix = "Raise postsift's max_message_bytes, or set a lower message_size_limit."
        yield Level.FAILED, f"a message over postsift's size limit would stay in the queue. {fix}"
