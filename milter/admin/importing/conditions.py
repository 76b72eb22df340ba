"""A rule's conditions, and "and", "or" and "not" as far as one rule can express them."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from milter.admin.importing.sources import MAX_NESTING
from milter.config.rule_files import NEGATION

MAX_CLAUSES = 50


class Unconvertible(Exception):
    """Its text is the reason. It ends the conversion of one thing, and never the import."""


class Clause(NamedTuple):
    key: str
    """Such as "subject" or "header.X-Mailer"."""
    values: tuple[str, ...]
    is_negated: bool = False


class Match(NamedTuple):
    """Clauses that must all hold. They may hit less mail than the original did."""

    clauses: tuple[Clause, ...]
    opposite: tuple[Clause, ...] | None = None
    """None where the clauses are narrower than the original, since their opposite is wider."""
    remarks: tuple[str, ...] = ()


def exact(key: str, *values: str) -> Match:
    return Match((Clause(key, values),), (Clause(key, values, True),))


def narrower(key: str, *values: str, remark: str = "") -> Match:
    return Match((Clause(key, values),), None, (remark,) if remark else ())


def negated(match: Match) -> Match:
    if match.opposite is None:
        raise Unconvertible("its negation would hit more mail in postsift")
    return Match(match.opposite, match.clauses)


def all_of(matches: Sequence[Match]) -> Match:
    if len(matches) == 1:
        return matches[0]
    clauses = tuple(dict.fromkeys(clause for match in matches for clause in match.clauses))
    if len(clauses) > MAX_CLAUSES:
        raise Unconvertible(f"it has over {MAX_CLAUSES} conditions")
    return Match(clauses, None, _remarks(matches))


def any_of(matches: Sequence[Match]) -> Match:
    if len(matches) == 1:
        return matches[0]
    clauses = [clause for match in matches for clause in match.clauses]
    kinds = {(clause.key, clause.is_negated) for clause in clauses}
    if len(clauses) > len(matches) or kinds != {(clauses[0].key, False)}:
        raise Unconvertible('a rule has "or" only between patterns for one field')
    values = tuple(dict.fromkeys(value for clause in clauses for value in clause.values))
    opposite = tuple(dict.fromkeys(each for match in matches for each in match.opposite or ()))
    is_exact = all(match.opposite for match in matches)
    return Match(
        (Clause(clauses[0].key, values),), opposite if is_exact else None, _remarks(matches)
    )


def _remarks(matches: Sequence[Match]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(remark for match in matches for remark in match.remarks))


def from_expression(expression: str, named: Callable[[str], Match]) -> Match:
    """Such as `A && !(B || C)`. rspamd writes single signs too."""
    tokens = re.findall(r"&&?|\|\|?|\w+|\S", expression)[::-1]
    too_hard = Unconvertible('it is no plain "and", "or" and "not" of other rules')

    def takes(*signs: str) -> bool:
        return bool(tokens and tokens[-1] in signs and tokens.pop())

    def either(depth: int) -> Match:
        found = [both(depth)]
        while takes("||", "|"):
            found.append(both(depth))
        return any_of(found)

    def both(depth: int) -> Match:
        found = [single(depth)]
        while takes("&&", "&"):
            found.append(single(depth))
        return all_of(found)

    def single(depth: int) -> Match:
        if depth > MAX_NESTING or not tokens:
            raise too_hard
        if takes("!"):
            return negated(single(depth + 1))
        if takes("("):
            inner = either(depth + 1)
            if not takes(")"):
                raise too_hard
            return inner
        if not re.fullmatch(r"[A-Za-z_]\w*", tokens[-1]):
            raise too_hard
        return named(tokens.pop())

    if re.search(r"[^\w\s&|!()]", expression):
        raise too_hard
    match = either(0)
    if tokens:
        raise too_hard
    return match


def as_table(match: Match) -> dict[str, Any]:
    """The keys of a [[rules]] table."""
    grouped: dict[tuple[str, bool], list[Sequence[str]]] = {}
    for clause in match.clauses:
        grouped.setdefault((clause.key, clause.is_negated), []).append(clause.values)
    table: dict[str, Any] = {}
    for (key, is_negated), groups in grouped.items():
        if is_negated:
            groups = [[value for group in groups for value in group]]
        written = [group[0] if len(group) == 1 else list(group) for group in groups]
        value = written[0] if len(written) == 1 else {"all": written}
        field, _, header = (NEGATION * is_negated + key).partition(".")
        if header:
            table.setdefault(field, {})[header] = value
        else:
            table[field] = value
    return table
