"""Doctor's judgement of main.cf and master.cf."""

import re
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from milter.admin import postfix_outgoing
from milter.admin.diagnosis import Diagnosis, Level
from milter.admin.postfix_services import Postfix, Service, postconf_command, read_postfix
from milter.admin.quarantine.examination import postfix_warnings
from milter.checks.auth_results import BORDER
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
    "Add the smtpd_data_restrictions in docs/verifiers.md."
)
SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
OWN_CLIENTS = (
    "permit_inet_interfaces", "permit_mynetworks", "permit_sasl_authenticated",
    "permit_tls_clientcerts",
)  # fmt: skip


def examine(settings: Settings, folder: Path | None) -> Iterator[Diagnosis]:
    postconf = postconf_command(folder)
    if settings.spamd and postconf:
        yield from _examine_spamass_milter(postconf)
    if not settings.milter and (not settings.listen or settings.deliver_to):
        return
    if not postconf:
        yield Diagnosis(
            Level.WARNING, "Postfix", "not on this machine, so its settings are unchecked."
        )
        return
    try:
        postfix = read_postfix(postconf)
    except subprocess.CalledProcessError as error:
        fix = "Mend that, or name the folder of main.cf with --postfix-config."
        yield Diagnosis(Level.FAILED, "Postfix", f"{error.stderr.strip()}. {fix}")
        return
    faults = dict.fromkeys(_faults(settings, postfix))  # services share most of their faults
    for level, text in faults or [(Level.OK, "it uses postsift, and is no open relay")]:
        yield Diagnosis(level, "Postfix", text)


def _examine_spamass_milter(postconf: list[str]) -> Iterator[Diagnosis]:
    """It replaces only the first copy of a header, and never X-Spam-Score, whatever we answer."""
    try:
        services = read_postfix(postconf).running("smtpd")
    except subprocess.CalledProcessError:
        return  # spamd may serve another mail server
    callers = [s for s in services if "spamass" in s.parameters["smtpd_milters"]]
    if not callers:
        return
    tables = re.findall(r"[^\s,{]+(?:\{.*\})?", callers[0].parameters["header_checks"])
    postmap = [str(Path(postconf[0]).with_name("postmap")), *postconf[1:]]

    def is_removed(name: bytes) -> bool:
        query = [*postmap, "-q", f"{name.decode()}: 0", *tables]
        action = subprocess.run(query, capture_output=True, check=False).stdout
        return action.upper().startswith((b"IGNORE", b"STRIP"))

    if not all(map(is_removed, OUR_FIELDS)):
        fix = "Use postsift's own milter, or add the header_checks in docs/spamassassin.md."
        yield Diagnosis(
            Level.FAILED, "Postfix", f"spamass-milter keeps forged X-Spam headers. {fix}"
        )


def _faults(settings: Settings, postfix: Postfix) -> Iterator[tuple[Level, str]]:
    used = settings.relay_identity in DECIDING_IDENTITIES  # the next hop's probe covers that
    for smtpd in postfix.running("smtpd"):
        yield from _relay_faults(smtpd)
        yield from _ipv6_faults(smtpd, settings)
        if smtpd.milters_at(settings.milter):
            used |= not smtpd.is_submission
            yield from _milter_faults(smtpd, settings)
        for parameter in postfix_outgoing.FILTERS:
            if smtpd.uses(parameter, settings.listen):
                used |= not smtpd.is_submission
                if settings.relay and smtpd.port == str(settings.relay.port):
                    yield Level.FAILED, f"mail would loop. Add `-o {parameter}=` to {smtpd.name}."
                yield from _hidden_session_faults(smtpd)
        if smtpd.uses("smtpd_proxy_filter", settings.listen):
            yield from _before_queue_faults(smtpd, settings)
        if smtpd.uses("content_filter", settings.listen):
            transport = postfix.named_by(smtpd, "content_filter")
            of_transport = transport.parameters if transport else postfix.main
            yield from _timeout_faults("smtp_data_done_timeout", of_transport, settings)
            yield from _after_queue_faults(smtpd, settings)
    if not used:
        text = "it does not use postsift for inbound mail. "
        text += "Add the lines that `postsift setup postfix` prints."
        if isinstance(settings.milter, Path):
            text += " A chrooted smtpd reaches only sockets under its queue folder."
        yield Level.FAILED if settings.milter else Level.WARNING, text
    for text in postfix_outgoing.warnings(postfix, settings):
        yield Level.WARNING, text
    for text in postfix_warnings(postfix, settings):
        yield Level.WARNING, text


def _relay_faults(smtpd: Service) -> Iterator[tuple[Level, str]]:
    if everyone := [word for word in smtpd.words("mynetworks") if word.endswith("/0")]:
        yield Level.FAILED, f"open relay. Take {everyone[0]} out of mynetworks."
    lists = map(smtpd.words, ("smtpd_relay_restrictions", "smtpd_recipient_restrictions"))
    decisive = [next((w for w in ws if w in (*RELAY_GUARDS, "permit")), "permit") for ws in lists]
    if set(decisive) == {"permit"}:
        fix = "Put reject_unauth_destination in smtpd_relay_restrictions, before any plain permit."
        yield Level.FAILED, f"open relay on {smtpd.name}. {fix}"


def _milter_faults(smtpd: Service, settings: Settings) -> Iterator[tuple[Level, str]]:
    ours = smtpd.milters_at(settings.milter)[0]
    if smtpd.default_action(ours) == "reject":
        fix = f"In smtpd_milters, write {{ {ours.endpoint}, default_action=accept }}, or tempfail."
        yield Level.FAILED, f"mail would bounce while postsift is down. {fix}"
    if settings.trusted_verifiers and not smtpd.is_submission:
        if ours == smtpd.milters[0]:
            yield Level.WARNING, NO_VERIFIER
        if not any(BORDER in value for value in smtpd.parameters.values()):
            yield Level.WARNING, NO_BORDER
    if "auth_authen" not in smtpd.words("milter_mail_macros"):
        fix = "Add {auth_authen} to milter_mail_macros."
        yield Level.FAILED, f"your users' outgoing mail would be filtered. {fix}"


def _ipv6_faults(smtpd: Service, settings: Settings) -> Iterator[tuple[Level, str]]:
    listen, relay = settings.listen, settings.relay
    if not (listen and relay and relay.is_loopback and ":" in listen.host):
        return
    if settings.relay_identity in DECIDING_IDENTITIES and smtpd.words("inet_protocols") == ["ipv4"]:
        yield Level.FAILED, "it would turn away every IPv6 client. Set inet_protocols = all."


def _hidden_session_faults(smtpd: Service) -> Iterator[tuple[Level, str]]:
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


def _before_queue_faults(smtpd: Service, settings: Settings) -> Iterator[tuple[Level, str]]:
    yield from _timeout_faults("smtpd_proxy_timeout", smtpd.parameters, settings)
    if smtpd.words("smtpd_authorized_xforward_hosts"):
        cause = f"after XFORWARD {smtpd.name} adds no Received header, so a login could be forged"
        fix = "Empty its smtpd_authorized_xforward_hosts, unless those hosts add one themselves."
        yield Level.WARNING, f"{cause}. {fix}"


def _after_queue_faults(smtpd: Service, settings: Settings) -> Iterator[tuple[Level, str]]:
    if not settings.after_queue:
        fix = "Set after_queue = true in postsift's config."
        yield Level.FAILED, f"a rejection after the queue would bounce to a forged sender. {fix}"
    theirs = smtpd.parameters["message_size_limit"]
    if not theirs.isdecimal() or not 0 < int(theirs) <= settings.max_message_bytes:
        fix = "Raise postsift's max_message_bytes, or set a lower message_size_limit."
        yield Level.FAILED, f"a message over postsift's size limit would stay in the queue. {fix}"
