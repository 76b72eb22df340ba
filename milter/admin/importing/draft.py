"""The config in the making, and what became of each line of the source.

A reader announces every line. One that is then neither used nor skipped is still listed as not
converted, so none can be dropped by an oversight.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from milter.admin.importing.conditions import Match, Unconvertible, as_table
from milter.admin.importing.sources import Line
from milter.config.rule_files import MAX_NAME_CHARACTERS, MAX_POINTS, MAX_RULES, rule_fault
from milter.config.rules import MAX_FORGEABLE_POINTS, RuleAction

MAX_RULE_ENTRIES = 5000
"""Of a list that has to become one rule's patterns."""
NO_COUNTERPART = "postsift has nothing like it"

Effect = float | RuleAction


class Entry(NamedTuple):
    """One of a list."""

    text: str
    line: Line


class NewRule(NamedTuple):
    table: dict[str, Any]
    origin: Line
    remarks: tuple[str, ...]


def is_favour(effect: Effect) -> bool:
    return effect is RuleAction.ACCEPT if isinstance(effect, RuleAction) else effect < 0


class Draft:
    def __init__(self, filter_name: str) -> None:
        self.filter_name = filter_name
        self.settings: dict[str, Any] = {}
        self.remarks: dict[str, str] = {}
        """By setting, and under "" for the whole."""
        self.lists: dict[str, dict[str, str]] = {"allow": {}, "block": {}}
        """Each entry, with how it differs from its original."""
        self.blocked_globs: list[str] = []
        """Blocked senders within one domain that the block list could not hold."""
        self.tables: dict[tuple[str, str], dict[str, Any]] = {}
        """By heading and name, as in [users."ann@example.org"]."""
        self.rules: dict[str, NewRule] = {}
        self._reasons: dict[Line, dict[str, None]] = {}
        self._used: set[Line] = set()
        self._namesakes: dict[str, int] = {}

    def announce(self, line: Line) -> Line:
        self._reasons.setdefault(line, {})
        return line

    def use(self, *lines: Line) -> None:
        self._used.update(lines)

    def use_rest(self, lines: Iterable[Line]) -> None:
        """Those that have not been skipped."""
        self.use(*(line for line in lines if not self._reasons.get(line)))

    def is_used(self, line: Line) -> bool:
        return line in self._used

    def skip(self, reason: str, *lines: Line) -> None:
        for line in lines:
            self._reasons.setdefault(line, {})[reason] = None

    def skip_rest(self, reason: str, lines: Iterable[Line]) -> None:
        """Those of which nothing has been said yet."""
        self.skip(reason, *(x for x in lines if x not in self._used and not self._reasons.get(x)))

    @contextmanager
    def attempt(self, *lines: Line) -> Iterator[None]:
        """The lines are used, unless the block raises Unconvertible."""
        try:
            yield
        except Unconvertible as why:
            self.skip(str(why), *lines)
        else:
            self.use(*lines)

    def converted(self, entries: Iterable[Entry], convert: Callable[[str], str]) -> list[Entry]:
        """The entries that `convert` takes, in their new form. The others are skipped."""
        found = []
        for text, line in entries:
            try:
                found.append(Entry(convert(text), line))
            except Unconvertible as why:
                self.skip(str(why), line)
        return found

    @property
    def used_count(self) -> int:
        return sum(not self._reasons.get(line) for line in self._used)

    def left_out(self) -> Iterator[tuple[Line, str]]:
        for line, reasons in self._reasons.items():
            if line not in self._used:
                yield line, "; ".join(reasons) or NO_COUNTERPART
            elif reasons:
                yield line, "only in part: " + "; ".join(reasons)

    def add_rule(
        self, name: str, effect: Effect, match: Match, origin: Line, note: str = ""
    ) -> None:
        """Raises Unconvertible."""
        if len(self.rules) == MAX_RULES:
            raise Unconvertible(f"a config has at most {MAX_RULES:,} rules")
        head: dict[str, Any] = {"name": self._free_name(name)}
        if note := " ".join("".join(c if c.isprintable() else " " for c in note).split()):
            head["note"] = note
        conditions = as_table(match)
        if isinstance(effect, RuleAction):
            table = head | {"action": effect.value} | conditions
        else:
            points = round(max(-MAX_POINTS, min(MAX_POINTS, effect)), 3)
            table = head | {"points": points} | conditions
        if fault := rule_fault(table):
            weaker = head | {"points": -MAX_FORGEABLE_POINTS} | conditions
            if not is_favour(effect) or rule_fault(weaker):
                raise Unconvertible(f"postsift would refuse the rule: {fault.partition('. ')[0]}")
            if isinstance(effect, RuleAction):
                raise Unconvertible("any sender can forge this, so it may not let mail through")
            table = weaker
            why = f"any sender can forge this, so it takes off only {MAX_FORGEABLE_POINTS:g} points"
            self.skip(why, origin)
        for remark in match.remarks:
            if remark.endswith("left out."):
                self.skip(remark, origin)
        self.rules[head["name"].upper()] = NewRule(table, origin, match.remarks)

    def add_list_rule(
        self,
        name: str,
        effect: Effect,
        entries: list[Entry],
        match: Callable[[tuple[str, ...]], Match],
        note: str = "",
    ) -> None:
        """One rule, which `match` makes from the entries."""
        texts = tuple(dict.fromkeys(entry.text for entry in entries))[:MAX_RULE_ENTRIES]
        kept = set(texts)
        why = f"a rule takes {MAX_RULE_ENTRIES:,} entries. Put a longer list of senders in "
        self.skip(f"{why}allow_files or block_files", *(x for t, x in entries if t not in kept))
        if lines := [line for text, line in entries if text in kept]:
            with self.attempt(*lines):
                self.add_rule(name, effect, match(texts), lines[0], note)

    def _free_name(self, wanted: str) -> str:
        name = stem = re.sub(r"[^\w.-]", "_", wanted, flags=re.ASCII)[:MAX_NAME_CHARACTERS] or "_"
        while name.upper() in self.rules:
            number = self._namesakes[stem] = self._namesakes.get(stem, 1) + 1
            name = f"{stem[: MAX_NAME_CHARACTERS - 1 - len(str(number))]}_{number}"
        return name
