"""Whom a message claims to be from. A forger may name several, or none in the proper way."""

from collections.abc import Iterator

from spam_model.addressing.addresses import all_addresses, first_mailbox
from spam_model.addressing.comments import masked
from spam_model.addressing.domains import address_host, ascii_domain
from spam_model.reading.mail import Mail
from spam_model.reading.mime.field_values import first_address

MAX_FROM_FIELDS = 10
"""Of more From fields, half as many are looked up from each end. Clients show the first or last."""
MAX_AUTHOR_DOMAINS = 6
"""The same for domains, once each field's first address has been put at an end."""


def shown_authors(mail: Mail) -> Iterator[str]:
    """Each address that some mail client may show as the sender."""
    for field in _from_fields(mail):
        yield from _shown_addresses(field)


def author_domains(mail: Mail) -> tuple[list[str], bool]:
    """The domains that DMARC must answer for, and whether there is just the one, in one From."""
    by_field = [hosts for field in _from_fields(mail) if (hosts := _hosts(field))]
    # A client with room for one address shows the first of the first field, or of the last.
    leading = _ends([*dict.fromkeys(hosts[0] for hosts in by_field)], MAX_AUTHOR_DOMAINS - 2)
    leading += [hosts[0] for hosts in by_field[-1:]]
    chosen = dict.fromkeys(leading)
    others = dict.fromkeys(host for hosts in by_field for host in hosts if host not in chosen)
    hosts = [*chosen, *_ends([*others], MAX_AUTHOR_DOMAINS - len(chosen))]
    domains = [*dict.fromkeys(map(ascii_domain, hosts))]
    is_one_field = len(mail.headers.get("from", ())) == 1
    return domains, is_one_field and domains == [address_host(mail.author)]


def _from_fields(mail: Mail) -> list[str]:
    fields = mail.headers.get("from", [])
    if len(fields) <= MAX_FROM_FIELDS:
        return fields
    return _ends([each for each in fields if "@" in each or "=?" in each], MAX_FROM_FIELDS)


def _shown_addresses(field: str) -> tuple[str, ...]:
    addresses = all_addresses(field)
    if addresses and "." in addresses[0].rpartition("@")[2]:
        return addresses
    # For want of an address, the name is what stands for the sender.
    name, address = first_address(field)
    return *addresses, address, *all_addresses(name)


def _hosts(field: str) -> list[str]:
    addresses = _shown_addresses(field)
    if len(addresses) > 1 and _is_one_mailbox(field):
        addresses = addresses[:1]
    return [host for address in addresses if "." in (host := address.rpartition("@")[2])]


def _is_one_mailbox(field: str) -> bool:
    """Contact forms write `visitor@example.com <form@example.org>`, with no quotes."""
    name, angle, rest = masked(field).partition("<")
    after_address = name.partition("@")[2]
    if "," in after_address or ";" in after_address or "<" in rest or rest.count("@") != 1:
        return False
    address = first_mailbox(field).address
    return "." in address.rpartition("@")[2] and all_addresses(angle + rest) == (address,)


def _ends(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else items[: most // 2] + items[-most // 2 :]
