"""The site's own domains: which hosts are within them, and which are made to be taken for one."""

from collections.abc import Collection, Iterator

from spam_model.addressing.domains import domain_and_parents
from spam_model.features.evidence.brands import plain_letters, skeleton
from spam_model.features.evidence.hosts import Place, place
from spam_model.features.known_names import names

MIN_SWAPPED_LETTERS = 5
"""In a name this long, two letters swapped or one doubled are no chance."""
MIN_CHANGED_LETTERS = 7
"""The same for any one letter changed, added or dropped. Shorter names have honest neighbours."""
_DEPARTMENTS = names("""
    account accounts admin billing finance helpdesk hr invoice invoices it login payroll secure
    security support webmail
""")


class LocalDomains:
    def __init__(self, domains: Collection[str]) -> None:
        self._domains = frozenset(domains)
        places = list(map(place, domains))
        self._registered = {each.domain for each in places}
        self.labels = {each.label for each in places}
        """The first of each registered domain, which is mostly the firm's name."""
        self._by_form: dict[str, list[Place]] = {}
        """Two names that are one change apart have a form in common."""
        for own in places:
            whole = _outline(own.label + own.ending.replace(".", ""))
            for form in {whole, *_forms(_outline(own.label))}:
                self._by_form.setdefault(form, []).append(own)

    def __contains__(self, host: str) -> bool:
        return bool(self._domains) and not self._domains.isdisjoint(domain_and_parents(host))

    def imitated_by(self, host: str) -> str:
        """The domain that `host` imitates, or ""."""
        other = place(host)
        if (
            not self._domains
            or other.domain in self._registered
            or other.free_mail
            or other.service
        ):
            return ""
        labels = host.split(".")[-12:]
        for end in range(2, len(labels) - other.domain.count(".")):  # example.org.example.net
            if found := self._registered.intersection(domain_and_parents(".".join(labels[:end]))):
                return min(found)
        words = other.label[:63].split("-")
        name = _outline("".join(word for word in words if word not in _DEPARTMENTS))
        for form in dict.fromkeys((*_forms(_outline(other.label[:63])), name)):
            for own in self._by_form.get(form, ()):
                if _imitates(other, name, own):
                    return own.domain
        return ""


def _imitates(other: Place, name: str, own: Place) -> bool:
    """`name` is the outline of the other's, less any department."""
    if other.label == own.label:  # example.co for example.com, but not example.net
        return max(len(own.ending), len(other.ending)) > 2 and _is_near(own.ending, other.ending)
    ours, theirs = _outline(own.label), _outline(other.label)
    if ours in (theirs, name) or theirs == ours + _outline(own.ending.replace(".", "")):
        return len(ours) > 3 or (len(ours) == 3 and other.ending == own.ending)
    if len(ours) >= MIN_CHANGED_LETTERS and _is_near(ours, theirs):
        return True
    return len(ours) >= MIN_SWAPPED_LETTERS and theirs in _slips(ours)


def _outline(label: str) -> str:
    return skeleton(plain_letters(label).replace("-", ""))


def _forms(name: str) -> Iterator[str]:
    yield name
    yield from (name[:at] + name[at + 1 :] for at in range(len(name)))


def _is_near(one: str, other: str) -> bool:
    """One letter is changed, added or dropped."""
    if len(one) == len(other):
        return sum(map(str.__ne__, one, other)) == 1
    return one in _forms(other) or other in _forms(one)


def _slips(name: str) -> Iterator[str]:
    for at, letter in enumerate(name):
        yield name[:at] + letter + name[at:]
        yield name[:at] + name[at + 1 : at + 2] + letter + name[at + 2 :]
