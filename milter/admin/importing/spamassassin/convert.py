"""A SpamAssassin configuration as a draft: the plain settings here, and the rest by its module."""

import re
from collections.abc import Sequence
from ipaddress import ip_network
from pathlib import Path
from typing import Any

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.dns import add_resolver
from milter.admin.importing.draft import Draft, Entry
from milter.admin.importing.spamassassin.definitions import NUMBER, REPLACED, read_definitions
from milter.admin.importing.spamassassin.dns_lists import convert_dns_lists
from milter.admin.importing.spamassassin.lists import convert_lists, network
from milter.admin.importing.spamassassin.reader import Directive, first_word, read_directives
from milter.admin.importing.spamassassin.rules import Rules
from milter.config.settings import Settings

_REASONS = {
    r"(?:use_)?bayes.*": "postsift has its own model: see postsift train and postsift learn",
    r"(?:load|try)plugin": "postsift has no plugins",
    r"(?:clear_)?report.*": "postsift never wraps a message in a report",
    r"(?:add|remove|clear)_headers?|rewrite_header": "postsift's headers are fixed",
    r"welcomelist_(?:subject|uri_host)": "any sender can forge this, so it may not pass mail",
    r".*(?:razor|pyzor|dcc).*": "postsift tells no third party what is in the mail",
    r".*(?:txrep|awl|auto_welcomelist).*": "postsift remembers correspondents by itself",
    r"replace_.*": "postsift undoes disguised letters by itself",
    r"shortcircuit|priority": "postsift's rules have no order",
    r"enlist_uri_host": "no converted rule uses it",
    r"test": "postsift's rules have no tests of their own",
    r"lang": "it is for one locale",
    r"else|endif": "it has no `if`",
}


def from_spamassassin(path: Path) -> Draft:
    draft = Draft("SpamAssassin")
    directives = read_directives(path, draft)
    _convert_threshold(directives, draft)
    _convert_subject_tag(directives, draft)
    _convert_relays(directives, draft)
    for _, value, line in _since_cleared(directives, "dns_server", "clear_dns_servers", draft):
        with draft.attempt(line):
            add_resolver(draft, value)
    definitions = read_definitions(directives, draft)
    convert_dns_lists(directives, definitions, draft)
    Rules(definitions, convert_lists(directives, definitions, draft)).add_to(draft)
    keys = {each.key for each in directives}
    for pattern, reason in _REASONS.items():
        meant = set(filter(re.compile(pattern).fullmatch, keys))
        draft.skip_rest(reason, (line for key, _, line in directives if key in meant))
    if draft.rules:
        draft.remarks[""] = (
            "The rules' points add to those of postsift's model, which may already know the same "
            "signs. Unlike a body rule, `text` leaves out the subject."
        )
    return draft


def _last(directives: Sequence[Directive], draft: Draft) -> Sequence[Directive]:
    draft.skip(REPLACED, *(each.line for each in directives[:-1]))
    return directives[-1:]


def _convert_threshold(directives: Sequence[Directive], draft: Draft) -> None:
    own = [each for each in directives if each.key in ("required_score", "required_hits")]
    for _, value, line in _last(own, draft):
        with draft.attempt(line):
            if not re.fullmatch(NUMBER, value) or (tag_at := round(float(value), 1)) <= 0:
                raise Unconvertible("expected a score above 0, such as 5.0")
            draft.settings["tag_at"] = tag_at
            if tag_at < Settings().tag_at:
                draft.remarks["tag_at"] = "Below postsift's 5.0, more wanted mail is tagged."


def _convert_subject_tag(directives: Sequence[Directive], draft: Draft) -> None:
    own = [
        each
        for each in directives
        if each.key == "rewrite_header" and first_word(each.value)[0].lower() == "subject"
    ]
    for _, value, line in _last(own, draft):
        with draft.attempt(line):
            tag = first_word(value)[1]
            fixed, count = re.subn(r"\(?_[A-Z]+(?:\([^)]*\))?_(?:/_[A-Z]+_)?\)?", "", tag[:200])
            fixed = " ".join(fixed.split()).replace(" ]", "]")
            if not (fixed.isascii() and fixed.isprintable()):
                raise Unconvertible("postsift's tag has to be ASCII")
            if count:
                draft.skip("postsift's tag is fixed text, with no score in it", line)
            draft.settings["subject_tag"] = fixed or "off"


def _since_cleared(
    directives: Sequence[Directive], key: str, clearing: str, draft: Draft
) -> list[Directive]:
    found: list[Directive] = []
    for each in directives:
        if each.key == key:
            found.append(each)
        elif each.key == clearing:
            draft.skip(REPLACED, *(earlier.line for earlier in found))
            draft.use(each.line)
            found.clear()
    return found


def _convert_relays(directives: Sequence[Directive], draft: Draft) -> None:
    """SpamAssassin checks the client before its internal networks, by default the trusted ones."""
    internal, trusted = (
        _since_cleared(directives, key, f"clear_{key}", draft)
        for key in ("internal_networks", "trusted_networks")
    )
    relays: dict[str, None] = {}
    excluded: list[Any] = []
    entries = [
        Entry(word, line) for _, value, line in internal or trusted for word in value.split()
    ]
    for word, line in entries:
        with draft.attempt(line):
            try:
                found: Any = ip_network(network(word.removeprefix("!")))
            except Unconvertible:
                # An exception that cannot be read may cut into any later network.
                excluded += [ip_network("0.0.0.0/0"), ip_network("::/0")] if word[0] == "!" else []
                raise
            if word[0] == "!":
                excluded.append(found)
            elif any(each.version == found.version and each.overlaps(found) for each in excluded):
                raise Unconvertible(f"{found} has an exception, and trusted_relays takes none")
            else:
                relays[str(found)] = None
    if relays:
        draft.settings["trusted_relays"] = list(relays)
        draft.remarks["trusted_relays"] = (
            "Their mail is still scored, as that of the client before them. Keep only your own "
            "gateways here, since their Received headers are believed."
        )
    why = "only the internal_networks become trusted_relays"
    draft.skip_rest(why, (each.line for each in trusted if internal))
