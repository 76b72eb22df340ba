"""The DNS lists that SpamAssassin's rules ask."""

import re
from collections.abc import Mapping, Sequence

from milter.admin.importing.dns import DEFAULT_LISTING, ListUse, add_dns_lists
from milter.admin.importing.draft import Draft
from milter.admin.importing.spamassassin.definitions import Definition
from milter.admin.importing.spamassassin.reader import Directive

_CALL = re.compile(r"(?:rbl)?eval:check_rbl(_sub|_txt)?\((.*)\)")


def convert_dns_lists(
    directives: Sequence[Directive], definitions: Mapping[str, Definition], draft: Draft
) -> None:
    switches = {key: value.lower() in ("1", "yes") for key, value, _ in directives}
    calls = {
        name: (call[1], [each.strip(" \t'\"") for each in call[2].split(",", 2)])
        for name, rule in definitions.items()
        if (call := _CALL.fullmatch(rule.test)) and "," in call[2]
    }
    # One rule asks a zone and names the set of answers. Others, with check_rbl_sub, pick from it.
    askers = {words[0]: name for name, (kind, words) in calls.items() if kind != "_sub"}
    uses = []
    for name, rule in definitions.items():
        lines, switch = rule.lines, "skip_rbl_checks"
        if not rule.score(name):
            continue
        if rule.kind in ("urirhsbl", "urirhssub") and rule.test:
            zone, *rest = rule.test.split()
            answers, switch = rest[1:], "skip_uribl_checks"
        elif name not in calls:
            continue
        elif calls[name][0] != "_sub":
            _, zone, *answers = calls[name][1]
        elif (asker := askers.get(calls[name][1][0])) and definitions[asker].own_score != 0:
            zone, answers = calls[asker][1][1], calls[name][1][1:]
            lines = [*lines, *definitions[asker].lines]
        else:
            continue
        if switches.get(switch):
            draft.skip(f"{switch} turns it off", *lines)
        else:
            uses.append(ListUse(zone, list(map(_answer, answers)), rule.score(name), lines))
    add_dns_lists(draft, uses)


def _answer(written: str) -> str:
    """SpamAssassin takes an address, a pattern for one, or a mask of bits."""
    return DEFAULT_LISTING if written == "2" else written.strip("^$").replace("\\", "")
