"""Lists of senders and clients, as `allow`, `block` or rules. Senders come as wildcard patterns.

An allowed sender never becomes wider, and always needs SPF or DKIM.
"""

import re
from collections.abc import Sequence

from milter.admin.importing.conditions import Match, Unconvertible, all_of, exact, negated
from milter.admin.importing.draft import MAX_RULE_ENTRIES, Draft, Effect, Entry
from milter.admin.importing.fields import ADDRESS, within
from milter.admin.importing.patterns import from_glob
from milter.config import networks
from milter.config.rule_files import is_narrow
from milter.config.rules import RuleAction
from spam_model.features.evidence.hosts import is_open_to_all
from spam_model.findings import PASSES, Fact

ANY_PASS = exact("finding", *sorted(map(str, PASSES)))

_STRICTER = "Stricter than before: it counts only where SPF or DKIM passes for the domain in From."
_BOTH = "These match From and the envelope sender."
_BELOW = re.compile(r"\*(?:@\*)?\.([^*?@]+)")
_ENDING = re.compile(r"\*(?:@\*)?([^*?@.][^*?@]*\.[^*?@]+)")


def network(written: str) -> str:
    try:
        found = networks.network(written)
    except ValueError:
        raise Unconvertible("expected a host, or a network such as 192.0.2.0/24") from None
    if not is_narrow(found):
        raise Unconvertible(f"{found} is much of the internet")
    return str(found)


def add_networks(draft: Draft, list_name: str, entries: Sequence[Entry]) -> None:
    for text, line in draft.converted(entries, network):
        draft.lists[list_name][text] = "Clients."
        draft.use(line)


def allow(
    draft: Draft, name: str, entries: Sequence[Entry], effect: Effect, proof: Match = ANY_PASS
) -> None:
    """Call it after `block`, whose addresses it leaves blocked."""
    found = draft.converted(_with_endings_split(draft, entries), _allowed)
    below = {text[2:] for text, _ in found if "@" not in text}
    whole = below & {text[2:] for text, _ in found if text.startswith("*@")}
    by_pattern: list[Entry] = []
    by_domain: list[Entry] = []
    for text, line in found:
        entry = text[2:] if text[:2] in ("*.", "*@") and text[2:] in whole else text
        if entry.startswith("*@"):
            entry = f"={entry[2:]}"
        if "@" in entry and re.search(r"[*?]", entry):
            by_pattern.append(Entry(entry, line))
        elif effect is RuleAction.ACCEPT and proof == ANY_PASS and not _holds_blocked(draft, entry):
            draft.lists["allow"][entry] = _STRICTER
            draft.use(line)
        else:
            (by_pattern if "@" in entry else by_domain).append(Entry(entry, line))

    def proven(match: Match) -> Match:
        # A rule's action comes before the block list, and before another rule's points.
        exceptions = [negated(exact("finding", Fact.BLOCK_LIST.value))]
        if globs := draft.blocked_globs[:MAX_RULE_ENTRIES]:
            exceptions.append(negated(_authors(globs)))
        parts = [match, proof, *(exceptions if effect is RuleAction.ACCEPT else ())]
        return all_of(parts)._replace(remarks=(_STRICTER,))

    draft.add_list_rule(name, effect, by_pattern, lambda globs: proven(_authors(globs)))
    draft.add_list_rule(name, effect, by_domain, lambda names: proven(exact("verified", *names)))


def _authors(globs: Sequence[str]) -> Match:
    return exact("from", *("".join(from_glob(glob).tokens) for glob in globs))


def _holds_blocked(draft: Draft, entry: str) -> bool:
    """Whether a blocked pattern names this allowed domain, or one below it."""
    domain = entry.removeprefix("*.").removeprefix("=")
    hosts = (f".{glob.rpartition('@')[2]}" for glob in draft.blocked_globs)
    return "@" not in entry and any(host.endswith(f".{domain}") for host in hosts)


def _allowed(glob: str) -> str:
    """As `*.example.com`, or as a pattern with one @ and an exact domain."""
    if below := _BELOW.fullmatch(glob):
        if is_open_to_all(domain := _domain(below[1])):
            raise Unconvertible(f"anyone can get a domain under {domain} that passes SPF")
        return f"*.{domain}"
    local, host = _split(glob)
    if re.search(r"[*?]", host):
        raise Unconvertible(f"{glob} also matches domains that anyone can register")
    domain = _domain(host)
    if not re.fullmatch(r"[a-z0-9.-]+\.[a-z0-9-]+", domain):
        raise Unconvertible(f"SPF and DKIM cannot pass for {domain}")
    return f"{local}@{domain}"


def block(draft: Draft, name: str, entries: Sequence[Entry], key: str, also: str = "") -> None:
    """What the block list cannot hold becomes a rule on `key`, and another on `also`."""
    entries = _with_endings_split(draft, entries)
    below = {found[1] for text, _ in entries if (found := _BELOW.fullmatch(text))}
    listed, others = draft.lists["block"], []
    for glob, line in entries:
        try:
            entry = _blocked(glob)
        except Unconvertible as why:
            draft.skip(str(why), line)
            continue
        if entry:
            is_lone = not re.search(r"[*@]", entry) and glob[2:] not in below
            listed[f"={entry}" if is_lone else entry] = _BOTH
            draft.use(line)
        else:
            others.append(Entry(glob, line))
    for domain in below & listed.keys():
        listed.pop(f"*.{domain}", None)  # the domain's own entry covers it
    add_address_rule(draft, name, 100.0, others, key)
    if also:
        add_address_rule(draft, f"{name}_{also.upper()}", 100.0, others, also)
    draft.blocked_globs += [glob for glob, _ in others if re.search(r"@[^*?]+$", glob)]


def _blocked(glob: str) -> str:
    """Its entry, or "" if it needs a pattern."""
    if below := _BELOW.fullmatch(glob):
        return f"*.{_domain(below[1])}"
    local, host = _split(glob)
    if re.search(r"[*?]", host if local == "*" else glob):
        return ""
    if local != "*":
        return f"{local}@{_domain(host)}"
    return _domain(host)


def add_address_rule(
    draft: Draft, name: str, effect: Effect, entries: Sequence[Entry], key: str
) -> None:
    found = draft.converted(entries, lambda glob: address_pattern(glob, key))
    draft.add_list_rule(name, effect, found, lambda patterns: exact(key, *patterns))


def address_pattern(glob: str, key: str) -> str:
    _split(glob)
    if not re.search(r"[^\W_]", glob):
        raise Unconvertible(f"{glob} matches nearly every address")
    pattern = from_glob(glob)
    return (within(pattern, ADDRESS) if key.startswith("header.") else pattern).narrow()


def _with_endings_split(draft: Draft, entries: Sequence[Entry]) -> list[Entry]:
    """`*example.com` is meant as the domain and its subdomains, but matches badexample.com too."""
    found = []
    for text, line in entries:
        if ending := _ENDING.fullmatch(text := text.lower()):
            draft.skip(f"of {text}, domains that merely end in those letters are left out", line)
            found += [Entry(f"*@{ending[1]}", line), Entry(f"*.{ending[1]}", line)]
        else:
            found.append(Entry(text, line))
    return found


def _split(glob: str) -> tuple[str, str]:
    """The local part and the host. Without an @, the host is the whole."""
    local, at, host = glob.rpartition("@")
    if not local and (at or "*" not in host):
        raise Unconvertible(f"{glob} matched nothing, since it is no whole address")
    if at and not re.fullmatch(r"[\w*?+=#$%&'/~-]+(?:\.[\w*?+=#$%&'/~-]+)*", local):
        raise Unconvertible(f"{glob} is no plain address")
    return local, host


def _domain(host: str) -> str:
    try:
        return networks.domain(host)
    except ValueError:
        raise Unconvertible(f"{host} is no domain") from None
