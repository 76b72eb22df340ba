"""Which of many patterns match a text, at little more cost than that of one.

Most patterns hold a word that a text must have. RE2 looks for all those words in one pass, and
only the patterns whose words it finds are run. The others are run a few at a time: one automaton
for all of them would have too many states to keep.
"""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import re2

from milter.config.patterns import MAX_PATTERN_STEPS, options

FILTER_PATTERNS = 1000
SET_PATTERNS = 32
MAX_SEARCH_STEPS = 20_000_000
"""A search cannot be interrupted, and at worst takes each step of its pattern for each byte."""


class OutOfTime(Exception):
    pass


class _Pattern(NamedTuple):
    number: int
    compiled: Any
    steps: int

    def is_in(self, text: bytes, deadline: float) -> bool:
        """A long text is searched in windows that overlap by half, at least 3,300 bytes."""
        width = MAX_SEARCH_STEPS // self.steps
        for start in range(0, max(1, len(text) - width // 2), width // 2):
            _check_clock(deadline)
            if self.compiled.search(text, start, start + width):
                return True
        return False


class PatternSet:
    def __init__(self, patterns: dict[int, str]) -> None:
        """Each is known by its number."""
        self._filters: list[tuple[re2.Filter, list[_Pattern]]] = []
        self._sets: list[tuple[re2.Set, list[_Pattern], int]] = []
        self._loners: list[_Pattern] = []
        """Those with more words than RE2 can look for at once."""
        numbers = list(patterns)
        for start in range(0, len(numbers), FILTER_PATTERNS):
            self._add(patterns, numbers[start : start + FILTER_PATTERNS])

    def _add(self, patterns: dict[int, str], numbers: list[int]) -> None:
        try:
            chooser, members = _filter(patterns, numbers)
        except re2.error:  # it has a fixed amount of memory for the words
            if half := len(numbers) // 2:
                self._add(patterns, numbers[:half])
                self._add(patterns, numbers[half:])
            else:
                self._loners.append(_compiled(patterns, numbers[0]))
            return
        if not (wordless := {numbers[index] for index in chooser.Match(b"", True) or ()}):
            self._filters.append((chooser, members))
            return
        for group in _groups([_compiled(patterns, number) for number in sorted(wordless)]):
            together = _set([patterns[each.number] for each in group])
            self._sets.append((together, group, sum(each.steps for each in group)))
        if worded := [number for number in numbers if number not in wordless]:
            self._add(patterns, worded)

    def add_matches(self, text: bytes, found: set[int], deadline: float) -> None:
        """Raises OutOfTime once the thread's CPU clock has passed `deadline`."""
        candidates = self._loners.copy()
        for chooser, members in self._filters:
            candidates += map(members.__getitem__, chooser.Match(text, True) or ())
        for together, members, steps in self._sets:
            if len(text) * steps > MAX_SEARCH_STEPS:
                candidates += members
            else:
                _check_clock(deadline)
                found.update(members[index].number for index in together.Match(text) or ())
        for each in candidates:
            if each.number not in found and each.is_in(text, deadline):
                found.add(each.number)


def _check_clock(deadline: float) -> None:
    if time.thread_time() > deadline:
        raise OutOfTime


def _compiled(patterns: dict[int, str], number: int) -> _Pattern:
    compiled = re2.compile(patterns[number], options())
    return _Pattern(number, compiled, compiled.programsize)


def _groups(members: list[_Pattern]) -> Iterator[list[_Pattern]]:
    """No group is dearer than the largest single pattern."""
    group: list[_Pattern] = []
    for member in members:
        steps = member.steps + sum(each.steps for each in group)
        if len(group) == SET_PATTERNS or (group and steps > MAX_PATTERN_STEPS):
            yield group
            group = []
        group.append(member)
    yield group


def _filter(patterns: dict[int, str], numbers: list[int]) -> tuple[re2.Filter, list[_Pattern]]:
    chooser, chosen = re2.Filter(), options()
    for number in numbers:
        chooser.Add(patterns[number], chosen)
    chooser.Compile()
    compiled = zip(numbers, map(chooser.re, range(len(numbers))), strict=True)
    return chooser, [_Pattern(number, each, each.programsize) for number, each in compiled]


def _set(patterns: Sequence[str]) -> re2.Set:
    made = re2.Set.SearchSet(options(for_set=True))
    for pattern in patterns:
        made.Add(pattern)
    made.Compile()
    return made
