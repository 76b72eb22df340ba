"""Doctor's warnings on outgoing mail: it should pass our milter once, and fail open."""

from collections.abc import Iterator

from milter.admin.postfix_services import Milter, Postfix, Service, milters_in
from milter.admin.setups import ENDPOINT, outgoing_milter
from milter.config.endpoints import LOOPBACK_HOST, Address, TcpAddress
from milter.config.settings import Settings

NO_MILTER = (
    'postsift has no milter, by which to see outgoing mail. Set milter = "127.0.0.1:8891", '
    "and add the lines for it that `postsift setup postfix NAME` prints."
)
FILTERS = ("smtpd_proxy_filter", "content_filter")


def warnings(postfix: Postfix, settings: Settings) -> Iterator[str]:
    if not (address := settings.milter):
        yield NO_MILTER
        return
    yield from _dropped_milters(postfix, address)
    for smtpd in postfix.running("smtpd"):
        filters = [name for name in FILTERS if smtpd.uses(name, settings.listen)]
        is_way_back = settings.relay is not None and smtpd.port == str(settings.relay.port)
        if smtpd.is_submission and not is_way_back:
            yield from _of_entrance(smtpd, smtpd, filters, address)
        elif smtpd.milters_at(address) and not smtpd.skips_milters:
            if filters or is_way_back or len(smtpd.milters_at(address)) > 1:
                keep = [] if filters or is_way_back else smtpd.milters_at(address)[:1]
                fix = _set_milters(smtpd, _others(smtpd, address) + keep)
                yield f"mail on {smtpd.name} would be scored twice. {fix}"
            elif smtpd.takes_logins and not _fails_open(smtpd, address):
                yield _no_logins(smtpd, "cannot send while postsift is down")
        elif smtpd.takes_logins and not is_way_back:
            yield _no_logins(smtpd, "miss postsift's milter")
    yield from _of_sendmail(postfix, settings, address)


def _no_logins(smtpd: Service, consequence: str) -> str:
    fix = f"Add `-o smtpd_sasl_auth_enable=no` to {smtpd.name}, and have them use port 587 or 465."
    return f"users who log in on {smtpd.name} {consequence}. {fix}"


def _of_sendmail(postfix: Postfix, settings: Settings, address: Address) -> Iterator[str]:
    pipe = postfix.pipe_filter
    for pickup in postfix.running("pickup"):
        if not (cleanup := postfix.named_by(pickup, "cleanup_service_name")):
            continue
        if not pipe:
            own = ["content_filter"] if pickup.uses("content_filter", settings.listen) else []
            yield from _of_entrance(pickup, cleanup, own, address)
        elif cleanup.milters_at(address) and not pickup.skips_milters:
            fix = _set_milters(cleanup, _others(cleanup, address))
            yield f"inbound mail that the filter {pipe.name} gives back passes for outgoing. {fix}"


def _of_entrance(
    entrance: Service, caller: Service, filters: list[str], address: Address
) -> Iterator[str]:
    """Mail comes in by `entrance`, and `caller` runs its milters."""
    mail = "mail from the sendmail command" if caller is not entrance else f"mail on {caller.name}"
    fix = _set_milters(caller, [_our_entry(caller, address), *_others(caller, address)])
    if entrance.skips_milters:
        fix = f"Take no_milters out of the receive_override_options of {entrance.name}."
        yield f"{mail} misses postsift's milter. {fix}"
    elif not (ours := caller.milters_at(address)):
        yield f"{mail} misses postsift's milter. {fix}"
    elif len(ours) > 1:
        yield f"{mail} would be scored twice. {fix}"
    elif not _fails_open(caller, address):
        yield f"{mail} would stop while postsift is down. {fix}"
    for name in filters:
        fix = f"Add `-o {name}=` to {entrance.name}."
        yield f"{mail} goes through postsift's proxy, and needs the milter alone. {fix}"


def _dropped_milters(postfix: Postfix, address: Address) -> Iterator[str]:
    """A pasted line replaces the site's own, and mail would go out unsigned."""
    for name, value in postfix.overridden:
        for service in postfix.services:
            if name != service.milter_parameter or service.sets(name):
                continue
            kept = [milter.endpoint for milter in service.milters]
            lost = [m.endpoint for m in milters_in(value) if m.endpoint not in kept]
            lost = [e for e in lost if "$" not in e and not service.means(e, address)]
            if lost and service.milters_at(address):
                yield f"main.cf sets {name} twice, which drops {lost[0]}. Join the two lines."
    # A milter that main.cf runs on both kinds of mail is most likely a signer.
    local = [milter.endpoint for milter in milters_in(postfix.main["non_smtpd_milters"])]
    shared = [m for m in milters_in(postfix.main["smtpd_milters"]) if m.endpoint in local]
    for smtpd in postfix.running("smtpd"):
        signers = [milter for milter in shared if not smtpd.means(milter.endpoint, address)]
        if signers and smtpd.is_submission and smtpd.milters and not _others(smtpd, address):
            fix = _set_milters(smtpd, smtpd.milters + signers)
            yield f"postsift has replaced {signers[0].endpoint} on {smtpd.name}. {fix}"


def _fails_open(service: Service, address: Address) -> bool:
    return all(service.default_action(m) == "accept" for m in service.milters_at(address))


def _others(service: Service, address: Address) -> list[Milter]:
    return [milter for milter in service.milters if milter not in service.milters_at(address)]


def _our_entry(service: Service, address: Address) -> Milter:
    if listed := service.milters_at(address):
        endpoint = listed[0].endpoint
    elif isinstance(address, TcpAddress):
        host = LOOPBACK_HOST if address.host in ("0.0.0.0", "::") else address.host
        endpoint = f"inet:{TcpAddress(host, address.port)}"
    else:  # a chrooted service needs the path from its queue folder
        endpoint = f"unix:{str(address).removeprefix(f'{service.queue}/')}"
    return Milter(outgoing_milter().replace(ENDPOINT, endpoint))


def _set_milters(service: Service, milters: list[Milter]) -> str:
    name = service.milter_parameter
    line = f"{name} = {', '.join(milter.text for milter in milters)}".strip()
    if service.command == "smtpd" or service.sets(name):
        return f"In master.cf, end {service.name} with `-o {{ {line} }}`."
    return f"In main.cf, set `{line}`."
