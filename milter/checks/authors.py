"""Whom a message claims to be from. A forger may name several, or none in the proper way."""

from collections.abc import Iterator

from spam_model.addressing.addresses import all_addresses
from spam_model.addressing.comments import masked
from spam_model.addressing.domains import address_host
from spam_model.reading.mail import Mail
from spam_model.reading.mime.field_values import first_address

MAX_FROM_FIELDS = 10
"""Of more From fields, half as many are looked up from each end. Clients show the first or last."""
MAX_AUTHOR_DOMAINS = 6
"""The same for domains."""


def shown_authors(mail: Mail) -> Iterator[str]:
    """Each address that some mail client may show as the sender."""
    fields = mail.headers.get("from", [])
    if len(fields) > MAX_FROM_FIELDS:
        fields = _ends([each for each in fields if "@" in each or "=?" in each], MAX_FROM_FIELDS)
    for field in fields:
        addresses = all_addresses(field)
        yield from addresses
        if not addresses or "." not in addresses[0].rpartition("@")[2]:
            # For want of an address, the name is what stands for the sender.
            name, address = first_address(field)
            yield address
            yield from all_addresses(name)


def author_domains(mail: Mail) -> tuple[list[str], bool]:
    """The domains that DMARC must answer for, and whether there is just the one, in one From."""
    fields, own = mail.headers.get("from", []), address_host(mail.author)
    if len(fields) == 1 and "." in own and _is_one_mailbox(fields[0]):
        return [own], True
    domains = [
        host for host in dict.fromkeys(map(address_host, shown_authors(mail))) if "." in host
    ]
    return _ends(domains, MAX_AUTHOR_DOMAINS), len(fields) == 1 and domains == [own]


def _is_one_mailbox(field: str) -> bool:
    """Contact forms write `visitor@example.com <form@example.org>`, with no quotes."""
    if field.count("@") == 1:
        return True
    name, _, rest = masked(field).partition("<")
    return rest.count("@") == 1 and "<" not in rest and "," not in name and ";" not in name


def _ends(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else items[: most // 2] + items[-most // 2 :]
