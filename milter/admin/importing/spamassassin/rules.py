"""SpamAssassin's rules as postsift's, with each meta rule's parts folded into it."""

import re
from collections.abc import Mapping

from milter.admin.importing import conditions
from milter.admin.importing.conditions import Match, Unconvertible, exact, narrower
from milter.admin.importing.draft import Draft
from milter.admin.importing.sources import Line
from milter.admin.importing.spamassassin.definitions import Definition
from milter.admin.importing.spamassassin.matches import match_of

MAX_META_DEPTH = 5
# postsift finds a pass only for the domain in From, so most of these cannot be negated.
_FINDINGS = {
    "DKIM_VALID_AU": exact("finding", "DKIM_PASS"),
    "DMARC_PASS": exact("finding", "DMARC_PASS"),
    "DKIM_VALID": narrower("finding", "DKIM_PASS"),
    "SPF_PASS": narrower("finding", "SPF_PASS"),
    "SPF_FAIL": narrower("finding", "SPF_FAIL"),
    "SPF_SOFTFAIL": narrower("finding", "SPF_SOFTFAIL"),
    "DMARC_REJECT": narrower("finding", "DMARC_REJECT"),
    "DMARC_QUAR": narrower("finding", "DMARC_QUARANTINE"),
    "RDNS_NONE": narrower("finding", "REVERSE_DNS_NONE"),
}
_HOST_LIST = re.compile(r"""eval:check_uri_host_listed\(\s*['"]?([\w-]+)['"]?\s*\)""")

Resolved = tuple[Match, frozenset[Line]]
"""With all the lines that went into it."""


class Rules:
    def __init__(
        self, definitions: Mapping[str, Definition], host_lists: Mapping[str, Resolved]
    ) -> None:
        self._definitions, self._host_lists = definitions, host_lists
        self._known: dict[str, Resolved] = {}

    def add_to(self, draft: Draft) -> None:
        for name, rule in self._definitions.items():
            if rule.kind and rule.score(name):
                try:
                    match, lines = self._resolved(name, 0)
                    if "multiple" in rule.flags:
                        match = match._replace(remarks=(*match.remarks, "It now counts once."))
                    draft.add_rule(name, rule.score(name), match, rule.origin, rule.note)
                except Unconvertible as why:
                    draft.skip_rest(str(why), rule.lines)
                else:
                    draft.use(*lines)
        for name, rule in self._definitions.items():
            if not rule.kind:
                reason = "the rule is not in these files. postsift's model replaces the stock rules"
            elif name.startswith("__"):
                reason = "no converted rule uses it"
            else:
                reason = "its score is 0"
            draft.skip_rest(reason, rule.lines)

    def _resolved(self, name: str, depth: int) -> Resolved:
        if name in self._known:
            return self._known[name]
        rule = self._definitions.get(name, Definition())
        if rule.own_score == 0:
            raise Unconvertible("its score is 0")
        if depth and name in _FINDINGS and (not rule.kind or rule.test.startswith("eval:")):
            return _FINDINGS[name], frozenset()
        if not rule.kind:
            raise Unconvertible("it is not in these files")
        lines = set(rule.lines)

        def part(other: str) -> Match:
            if depth == MAX_META_DEPTH:
                raise Unconvertible(f"meta rules go over {MAX_META_DEPTH} deep")
            try:
                match, own = self._resolved(other, depth + 1)
            except Unconvertible as why:
                raise Unconvertible(f"{other}: {why}") from None
            lines.update(own)
            return match

        if rule.kind == "meta":
            match = conditions.from_expression(rule.test, part)
        elif (listed := _HOST_LIST.fullmatch(rule.test)) and listed[1] in self._host_lists:
            match, own = self._host_lists[listed[1]]
            lines.update(own)
        else:
            match = match_of(rule)
        return self._known.setdefault(name, (match, frozenset(lines)))
