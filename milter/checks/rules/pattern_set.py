"""Which of many patterns match a text, at little more cost than that of one.

Most patterns hold a word that a text must have. RE2 looks for all those words in one pass, and
only the patterns whose words it finds are run. The others are run a few at a time: one automaton
for all of them would have too many states to keep.
"""

import time
from collections.abc import Callable, Iterator, Sequence

import re2

from milter.config.patterns import MAX_PATTERN_STEPS, options

FILTER_PATTERNS = 1000
SET_PATTERNS = 32

Search = Callable[[bytes], list[int] | None]


class OutOfTime(Exception):
    pass


class PatternSet:
    def __init__(self, patterns: dict[int, str]) -> None:
        """Each is known by its number."""
        self._filters: list[tuple[re2.Filter, list[int]]] = []
        self._sets: list[tuple[Search, list[int]]] = []
        waiting = list(patterns)
        while numbers := waiting[:FILTER_PATTERNS]:
            del waiting[:FILTER_PATTERNS]
            whole = _filter([patterns[number] for number in numbers])
            wordless = {numbers[i]: whole.re(i).programsize for i in whole.Match(b"", True) or ()}
            for group in _groups(wordless):
                self._sets.append((_set([patterns[number] for number in group]).Match, group))
            if worded := [number for number in numbers if number not in wordless]:
                rest = _filter([patterns[number] for number in worded]) if wordless else whole
                self._filters.append((rest, worded))

    def add_matches(self, text: bytes, found: set[int], deadline: float) -> None:
        """Raises OutOfTime once the thread's CPU clock has passed `deadline`."""
        for chooser, numbers in self._filters:
            for index in chooser.Match(text, True) or ():
                if numbers[index] not in found:
                    _check_clock(deadline)
                    if chooser.re(index).search(text):
                        found.add(numbers[index])
        for search, numbers in self._sets:
            _check_clock(deadline)
            if indexes := search(text):
                found.update(map(numbers.__getitem__, indexes))


def _check_clock(deadline: float) -> None:
    if time.thread_time() > deadline:
        raise OutOfTime


def _groups(steps: dict[int, int]) -> Iterator[list[int]]:
    """No group is dearer than the largest single pattern."""
    group: list[int] = []
    for number, size in steps.items():
        is_full = len(group) == SET_PATTERNS
        if group and (is_full or size + sum(map(steps.__getitem__, group)) > MAX_PATTERN_STEPS):
            yield group
            group = []
        group.append(number)
    if group:
        yield group


def _filter(patterns: Sequence[str]) -> re2.Filter:
    made, chosen = re2.Filter(), options()
    for pattern in patterns:
        made.Add(pattern, chosen)
    made.Compile()
    return made


def _set(patterns: Sequence[str]) -> re2.Set:
    made = re2.Set.SearchSet(options(for_set=True))
    for pattern in patterns:
        made.Add(pattern)
    made.Compile()
    return made
