"""SpamAssassin's lists of senders, recipients, subjects and link hosts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from milter.admin.importing import fields, senders
from milter.admin.importing.conditions import Unconvertible, all_of, exact, narrower
from milter.admin.importing.draft import MAX_RULE_ENTRIES, Draft, Effect, Entry
from milter.admin.importing.patterns import from_glob
from milter.admin.importing.recipients import add_thresholds
from milter.admin.importing.sources import Line
from milter.admin.importing.spamassassin.definitions import Definition
from milter.admin.importing.spamassassin.reader import Directive, first_word
from milter.admin.importing.spamassassin.rules import Resolved
from milter.config.rules import RuleAction
from milter.config.settings import Settings
from spam_model.addressing.domains import domain_and_parents

DECISIVE_POINTS = 50
"""From here on, a list's score is meant to settle the matter."""
# Each list, with the stock rule that scores it and that rule's stock score.
_LISTS = {
    "blocklist_from": ("USER_IN_BLOCKLIST", 100.0),
    "blocklist_to": ("USER_IN_BLOCKLIST_TO", 10.0),
    "blocklist_subject": ("SUBJECT_IN_BLOCKLIST", 100.0),
    "blocklist_uri_host": ("URI_HOST_IN_BLOCKLIST", 100.0),
    "welcomelist_from": ("USER_IN_WELCOMELIST", -100.0),
    "welcomelist_auth": ("USER_IN_DKIM_WELCOMELIST", -100.0),
    "welcomelist_from_dkim": ("USER_IN_DKIM_WELCOMELIST", -100.0),
    "welcomelist_from_spf": ("USER_IN_SPF_WELCOMELIST", -100.0),
    "welcomelist_from_rcvd": ("USER_IN_WELCOMELIST", -100.0),
    "def_welcomelist_auth": ("USER_IN_DEF_DKIM_WL", -7.5),
    "def_welcomelist_from_dkim": ("USER_IN_DEF_DKIM_WL", -7.5),
    "def_welcomelist_from_spf": ("USER_IN_DEF_SPF_WL", -7.5),
    "def_welcomelist_from_rcvd": ("USER_IN_DEF_WELCOMELIST", -15.0),
    "welcomelist_to": ("USER_IN_WELCOMELIST_TO", -6.0),
    "more_spam_to": ("USER_IN_MORE_SPAM_TO", -20.0),
    "all_spam_to": ("USER_IN_ALL_SPAM_TO", -100.0),
}
_PROOFS = {"dkim": exact("finding", "DKIM_PASS"), "spf": exact("finding", "SPF_PASS")}
_HOST_LISTS = {"BLACK": "blocklist_uri_host", "BLOCK": "blocklist_uri_host"}


def convert_lists(
    directives: Sequence[Directive], definitions: Mapping[str, Definition], draft: Draft
) -> dict[str, Resolved]:
    """Returns the named lists of link hosts, for the rules that use them."""
    lists = _gathered(directives, draft)
    for key, (rule_name, score) in _LISTS.items():
        if not (entries := lists.pop(key, [])):
            continue
        old_name = rule_name.replace("WELCOME", "WHITE").replace("BLOCK", "BLACK")
        for rule in filter(None, map(definitions.get, (rule_name, old_name))):
            # The stock files give the name that is not in use a token score.
            if rule.own_score is not None and abs(rule.own_score) != 0.01:
                score = rule.own_score
                draft.use(*rule.lines_by_key["score"])
        if score * _LISTS[key][1] > 0:
            _convert(key, entries, score, draft)
        else:
            draft.skip(f"the score of {rule_name} turns it off", *(line for _, line in entries))
    found: dict[str, Resolved] = {}
    for name, entries in lists.items():
        if len(hosts := _hosts(entries, draft)) in range(1, MAX_RULE_ENTRIES + 1):
            match = narrower("link", *(text for text, _ in hosts))
            found[name.strip("()")] = match, frozenset(line for _, line in hosts)
    return found


def _gathered(directives: Sequence[Directive], draft: Draft) -> dict[str, list[Entry]]:
    """What is left of each list after its removals. A list of hosts has its name in brackets."""
    lists: dict[str, dict[str, list[Entry]]] = defaultdict(dict)
    for key, value, line in directives:
        removes = key.startswith(("un", "delist_"))
        if key in ("enlist_uri_host", "delist_uri_host"):
            name, value = first_word(value) if value.startswith("(") else ("", value)
            names = [_HOST_LISTS.get(name.strip("()"), name)] if name else []
            names = names or [each for each in lists if removes and re.match(r"\(|.*_host", each)]
        elif (key := key.removeprefix("un")) in _LISTS:
            names = [key, f"def_{key}"] if removes else [key]
        else:
            continue
        is_one = key.endswith(("_rcvd", "_dkim", "_subject")) and not (removes and "_rcvd" in key)
        for text in filter(None, [value] if is_one else value.split()):
            mark = (first_word(text)[0] if "_rcvd" in key else " ".join(text.split())).lower()
            for name in names:
                if removes:
                    removed = [entry.line for entry in lists[name].pop(mark, [])]
                    draft.skip(f"a later line takes {mark} off the list", *removed)
                    draft.use(*([line] if removed else []))
                else:
                    lists[name].setdefault(mark, []).append(Entry(text, line))
        if removes:
            draft.skip_rest("no earlier line of these files lists it", [line])
    return {name: [e for same in own.values() for e in same] for name, own in lists.items()}


def _convert(key: str, entries: list[Entry], score: float, draft: Draft) -> None:
    name = key.upper()
    favour: Effect = RuleAction.ACCEPT if score <= -DECISIVE_POINTS else score
    if key == "blocklist_from" and score >= DECISIVE_POINTS:
        senders.block(draft, name, entries, "header.From", also="sender")
    elif key in ("blocklist_from", "blocklist_to"):
        field = "recipient" if key.endswith("_to") else "header.From"
        senders.add_address_rule(draft, name, score, entries, field)
    elif key == "blocklist_subject":
        found = draft.converted(entries, lambda glob: from_glob(f"*{glob}*").narrow())
        draft.add_list_rule(name, score, found, lambda texts: exact("subject", *texts))
    elif key == "blocklist_uri_host":
        draft.add_list_rule(name, score, _hosts(entries, draft), lambda h: exact("link", *h))
    elif key.endswith("_to"):
        tag_at = round(draft.settings.get("tag_at", Settings().tag_at) - score, 1)
        for text, line in entries:
            with draft.attempt(line):
                add_thresholds(draft, text, {"tag_at": tag_at, "reject_at": "off"})
    elif key.endswith("_rcvd"):
        for text, line in entries:
            with draft.attempt(line):
                _add_relayed(name, text, favour, line, draft)
    else:
        entries = draft.converted(entries, _self_signed) if key.endswith("_dkim") else entries
        proof = _PROOFS.get(key.rpartition("_")[2], senders.ANY_PASS)
        senders.allow(draft, name, entries, favour, proof)


def _hosts(entries: list[Entry], draft: Draft) -> list[Entry]:
    """`!host` is an exception. A rule has none for one link, so the entry above it has to go."""
    spared = {
        d for text, _ in entries if text[0] == "!" for d in domain_and_parents(text[1:].lower())
    }

    def convert(host: str) -> str:
        if host[0] == "!" or host.lower().strip(".") in spared:
            raise Unconvertible(f"{host}: a rule cannot make an exception for one host")
        return fields.host_and_below(host)

    return draft.converted(entries, convert)


def _self_signed(text: str) -> str:
    glob, signer = first_word(text.lower())
    if signer and signer != glob.rpartition("@")[2].removeprefix("*."):
        raise Unconvertible("postsift counts only a signature of the domain in From")
    return glob


def _add_relayed(name: str, text: str, effect: Effect, line: Line, draft: Draft) -> None:
    glob, relay = first_word(text)
    if not relay.startswith("["):
        raise Unconvertible(
            "postsift cannot match a relay's name. If the sender has SPF or DKIM, put it in allow"
        )
    author = exact("header.From", senders.address_pattern(glob, "header.From"))
    draft.add_rule(name, effect, all_of([author, exact("client", network(relay))]), line)


def network(written: str) -> str:
    """SpamAssassin also takes the start of an address, such as 192.168. or 10/8."""
    address, _, bits = re.sub(r"[\[\]]", "", written).partition("/")
    if re.fullmatch(r"\d+(?:\.\d+){0,2}\.?", address):
        octets = address.rstrip(".").split(".")
        address, bits = ".".join([*octets, "0", "0", "0"][:4]), bits or str(8 * len(octets))
    return senders.network(f"{address}/{bits}" if bits else address)
