"""What the directives say of each rule. A later line replaces an earlier one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import Draft
from milter.admin.importing.sources import Line
from milter.admin.importing.spamassassin.reader import RULE_KINDS, Directive, first_word

NUMBER = r"[-+]?(?:\d{1,9}(?:\.\d*)?|\.\d+)"
REPLACED = "a later line replaces it"


@dataclass
class Definition:
    kind: str = ""
    """Empty for a rule that is only scored or described here."""
    test: str = ""
    own_score: float | None = None
    note: str = ""
    flags: Sequence[str] = ()
    has_tags: bool = False
    lines_by_key: dict[str, list[Line]] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        return [line for lines in self.lines_by_key.values() for line in lines]

    @property
    def origin(self) -> Line:
        return self.lines_by_key["test"][0]

    def score(self, name: str) -> float:
        """0 for a part of other rules, whose name starts with __."""
        if name.startswith("__"):
            return 0.0
        if self.own_score is not None:
            return self.own_score
        return (0.01 if name.startswith("T_") else 1.0) * (-1 if "nice" in self.flags else 1)


def read_definitions(directives: Sequence[Directive], draft: Draft) -> dict[str, Definition]:
    found: dict[str, Definition] = defaultdict(Definition)
    for key, value, line in directives:
        if key == "replace_rules":
            for name in value.split():
                found[name].has_tags = True
        if key not in (*RULE_KINDS, "score", "describe", "tflags"):
            continue
        name, rest = first_word(value)
        rule, adds = found[name], False
        if key == "score":
            try:
                rule.own_score, adds = _score(rest, rule.own_score)
            except Unconvertible as why:
                draft.skip(str(why), line)
                continue
        elif key == "describe":
            rule.note = rest
        elif key == "tflags":
            rule.flags = rest.split()
        elif rest.startswith("eval:check_uridnsbl"):
            key = "call"  # it only runs the urirhssub line of the same name
        else:
            rule.kind, rule.test, key = key, rest, "test"
        lines = rule.lines_by_key.setdefault(key, [])
        if not adds:
            draft.skip(REPLACED, *lines)
            lines.clear()
        lines.append(line)
    return dict(found)


def _score(written: str, before: float | None) -> tuple[float, bool]:
    """The score, and whether it builds on the one before."""
    scores = written.split()
    if len(scores) not in (1, 4) or not all(re.fullmatch(rf"\(?{NUMBER}\)?", s) for s in scores):
        raise Unconvertible("expected one score or four, such as 2.5")
    # The last of four is for a filter that learns and asks the network, as postsift does.
    score = float(scores[-1].strip("()"))
    if "(" not in written:
        return score, False
    if before is None:
        raise Unconvertible("it adds to a score that is not in these files")
    return before + score, True
