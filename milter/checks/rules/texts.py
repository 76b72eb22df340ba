"""The texts of a message that each kind of pattern is tried on. One match is enough."""

from collections.abc import Iterator
from functools import cache
from mimetypes import MimeTypes

from milter.checks.authors import shown_authors
from milter.config.rules import Field
from spam_model.addressing.domains import unicode_domain, url_host
from spam_model.reading.documents.kinds import suffix_of
from spam_model.reading.mail import Mail
from spam_model.reading.mime.field_values import decode_header, first_address

_WINDOWS_PROGRAMS = dict.fromkeys(
    (".exe", ".dll", ".scr", ".com", ".pif", ".cpl"), "application/x-msdownload"
)


def texts_of(field: Field, header: str, mail: Mail) -> set[str]:
    match field:
        case Field.HEADER:
            return _decoded(mail, header)
        case Field.SUBJECT:
            return {mail.subject, *_decoded(mail, "subject")}
        case Field.FROM:
            names = (first_address(value)[0] for value in mail.headers.get("from", ())[:1])
            found = {mail.author_name, *names, *shown_authors(mail), *_decoded(mail, "from")}
            return found - {""} or {""}
        case Field.AUTHOR:
            return {mail.author}
        case Field.TEXT:
            return {form.text.replace("\n\n", " ").replace("\n", " ") for form in _forms(mail)}
        case Field.LINK:
            return _link_hosts(mail)
        case Field.ATTACHMENT:
            # Windows drops dots and spaces from the end of a name.
            return {name.rstrip(". ") for name, _ in mail.attachments + mail.other_names}
        case Field.ATTACHMENT_TYPE:
            return {kind for each in mail.attachments + mail.other_names for kind in _types(*each)}
        case _:
            raise ValueError(f"{field} is no part of a message")


def _decoded(mail: Mail, header: str) -> set[str]:
    return {" ".join(decode_header(value).split()) for value in mail.headers.get(header, ())}


def _forms(mail: Mail) -> Iterator[Mail]:
    form: Mail | None = mail
    while form:
        yield form
        form = form.other_form


def _link_hosts(mail: Mail) -> set[str]:
    # Many links have few hosts, and cutting a link short is cheaper than parsing it.
    links = (link.partition("//")[2].lstrip("/\\") for form in _forms(mail) for link in form.links)
    hosts = {url_host(f"//{start}") for start in {link.partition("/")[0] for link in links}}
    return hosts.union(map(unicode_domain, hosts))


def _types(name: str, declared: str) -> Iterator[str]:
    """A file in a zip declares none, and a sender may declare any, so its name counts as well."""
    yield declared
    if "." in name and (usual := _types_by_suffix().get(f".{suffix_of(name)}")):
        yield usual


@cache
def _types_by_suffix() -> dict[str, str]:
    return MimeTypes().types_map[True] | _WINDOWS_PROGRAMS
