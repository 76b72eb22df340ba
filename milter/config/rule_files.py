"""Reads [[rules]], in the config and in `rule_files`. A bad one raises PostsiftError."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from glob import has_magic
from pathlib import Path
from typing import Any

from milter.config import networks, patterns, people, values
from milter.config.rules import MAX_FORGEABLE_POINTS, Condition, Field, Rule, RuleAction
from milter.config.settings import Settings
from milter.config.toml_file import TomlFile, nearest, read_content
from spam_model.errors import PostsiftError
from spam_model.features.evidence.hosts import is_open_to_all
from spam_model.findings import PASSES, Fact

MAX_RULES = 10_000
MAX_NAME_CHARACTERS = 40
MAX_POINTS = 100
MIN_PROVING_PREFIX = {4: 8, 6: 32}
"""By IP version."""
NEGATION = "not_"

_TABLE_START = re.compile(r"""^[ \t]*\[\[[ \t]*["']?rules["']?[ \t]*\]\]""", re.MULTILINE)
_HEADER_NAME = re.compile(r"[!-9;-~]+")
# A pattern that only the addresses of one domain can match.
_ENDS_IN_A_DOMAIN = re.compile(r"[^|]*@(?:[a-z0-9-]+\\\.)+[a-z0-9-]+\$", re.IGNORECASE)
# A stranger cannot bring these about. Anyone can pass SPF and DKIM, for a domain of their own.
_PROVING = {
    Fact.REPLY_TO_US, Fact.CORRESPONDENT, Fact.KNOWN_TO_COLLEAGUE, Fact.CLIENT_TRUSTED,
    Fact.OUTSIDE_SENDER, Fact.ALLOW_LIST, Fact.OWN_ALLOW_LIST,
}  # fmt: skip
_FORGEABLE = (
    "any sender can forge what this rule asks for, and so get spam through. Add a condition that "
    'proves the sender, such as verified = "example.com" or client = "192.0.2.0/24". Without '
    f"one, a rule may take off at most {MAX_FORGEABLE_POINTS:g} points."
)


class _Fault(Exception):
    """Its arguments are the key and the problem."""


def read_rules(config: TomlFile, tables: Any, included: Sequence[Path]) -> tuple[Rule, ...]:
    """The config's own, and then those of each file."""
    sources = [(config, tables), *map(_open, rule_file_paths(included))]
    rules: dict[str, Rule] = {}
    for file, own in sources:
        for rule in _rules_in(file, own):
            if (first := rules.setdefault(rule.name.upper(), rule)) is not rule:
                raise PostsiftError(f"{rule.place}: the name {rule.name} is taken: {first.place}")
    return tuple(rules.values())


def read_rule_file(path: Path, content: bytes | None = None) -> tuple[Rule, ...]:
    """Given its `content`, the path is only a name for messages."""
    return read_rules(*_open(path, content), ())


def rule_file_paths(included: Sequence[Path]) -> list[Path]:
    """A folder stands for its *.toml files. Those of a folder or a wildcard come sorted."""
    found: list[Path] = []
    for path in included:
        try:
            if path.is_dir():
                path = path / "*.toml"
            if has_magic(path.name):
                # Not glob, which finds nothing in a folder that it may not read.
                shown = (each for each in path.parent.iterdir() if not each.name.startswith("."))
                found += sorted(each for each in shown if each.match(path.name))
            else:
                found.append(path)
        except OSError as error:
            raise PostsiftError(f"{path}: cannot read the rules: {error.strerror}") from error
    return list(dict.fromkeys(found))


def _open(path: Path, content: bytes | None = None) -> tuple[TomlFile, Any]:
    file = TomlFile(path, read_content(path, "rules") if content is None else content)
    for key in file.table.keys() - {"rules"}:
        problem = f"{key}: this file holds rules alone. Begin each with a line [[rules]]."
        raise file.error_at(file.find(key), problem)
    return file, file.table.get("rules", [])


def _rules_in(file: TomlFile, tables: Any) -> Iterator[Rule]:
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise file.error_at(file.find("rules"), "begin each rule with a line [[rules]].")
    if len(tables) > MAX_RULES:
        raise PostsiftError(f"{file.path}: a file has at most {MAX_RULES:,} rules.")
    starts = [found.start() for found in _TABLE_START.finditer(file.text)]
    if len(starts) != len(tables):  # they are written as inline tables
        starts = [file.find("rules")] * len(tables)
    line, counted = 1, 0
    for start, table in zip(starts, tables, strict=True):
        line, counted = line + file.text.count("\n", counted, start), start
        try:
            yield _rule_from(table, f"{file.path}, line {line}")
        except _Fault as fault:
            key, problem = fault.args
            name = table.get("name")
            title = f"rule {name}: " if isinstance(name, str) and key != "name" else ""
            offset = file.find(key, start) if key else start
            raise file.error_at(offset, f"{title}{key}{key and ': '}{problem}") from None


def is_narrow(network: networks.Network) -> bool:
    """Whether it could belong to one owner."""
    return network.prefixlen >= MIN_PROVING_PREFIX[network.version]


def rule_fault(table: dict[str, Any]) -> str:
    """Why this [[rules]] table would be refused, or ""."""
    try:
        _rule_from(table, "")
    except _Fault as fault:
        return ": ".join(filter(None, fault.args))
    return ""


def _rule_from(table: dict[str, Any], place: str) -> Rule:
    own: dict[str, Any] = {}
    conditions: list[Condition] = []
    for key, value in table.items():
        try:
            if key in _OWN_KEYS:
                own[key] = _OWN_KEYS[key](value)
            else:
                conditions += _conditions(key, value)
        except ValueError as error:
            raise _Fault(key, str(error)) from None
    if "name" not in own:
        raise _Fault("", 'the rule needs a name, such as name = "PARCEL_WAVE".')
    if ("points" in own) == ("action" in own):
        raise _Fault("", 'give either points, such as points = 5, or an action, such as "tag".')
    if not conditions:
        raise _Fault("", "it has no condition, such as subject = 'parcel', and would hit all mail.")
    points, action = own.get("points", 0.0), own.get("action")
    proving = _proving(conditions) if points < 0 or action is RuleAction.ACCEPT else None
    if not proving and (action is RuleAction.ACCEPT or points < -MAX_FORGEABLE_POINTS):
        raise _Fault("action" if action else "points", _FORGEABLE)
    return Rule(
        own["name"],
        tuple(proving or conditions),
        points,
        action,
        own.get("for", ()),
        own.get("expires", math.inf),
        own.get("note", ""),
        not proving,
        place,
    )


def _conditions(key: str, value: Any) -> Iterator[Condition]:
    name = key.removeprefix(NEGATION)
    if name not in _CONDITION_KEYS:
        raise ValueError(_why_unknown(key))
    field, read = Field(name), _CONDITION_KEYS[name]
    if field is Field.HEADER:
        if not (isinstance(value, dict) and value and all(map(_HEADER_NAME.fullmatch, value))):
            raise ValueError(f"name the header, with no colon: {key}.X-Mailer = 'pattern'")
        by_header = value.items()
    else:
        by_header = {"": value}.items()
    for header, written in by_header:
        is_all = isinstance(written, dict) and list(written) == ["all"]
        if is_all and key != name:
            raise ValueError("a negated condition takes a list, of which none may match")
        for each in _some(lambda each: each)(written["all"]) if is_all else [written]:
            yield Condition(field, _some(read)(each), key != name, header.lower())


def _proving(conditions: list[Condition]) -> list[Condition] | None:
    """The conditions, if they prove who the sender is. A display name then does not count."""
    asserted = [each for each in conditions if not each.is_negated]

    def asks_for(facts: frozenset[Fact] | set[Fact]) -> bool:
        return any(c.field is Field.FINDING and facts.issuperset(c.values) for c in asserted)

    if asks_for(_PROVING):
        return conditions
    for each in asserted:
        names: Any = each.values
        if each.field is Field.VERIFIED and not any(map(is_open_to_all, names)):
            return conditions
        if each.field is Field.CLIENT and all(map(is_narrow, names)):
            return conditions
        is_exact = each.field is Field.FROM and all(map(_ENDS_IN_A_DOMAIN.fullmatch, names))
        if is_exact and asks_for(PASSES):
            return [c._replace(field=Field.AUTHOR) if c is each else c for c in conditions]
    return None


def _why_unknown(key: str) -> str:
    if key in {each.name for each in fields(Settings)}:
        return "a rule cannot have its own. Move the line above the first [[rules]]."
    names = [*_OWN_KEYS, *_CONDITION_KEYS, *(NEGATION + name for name in _CONDITION_KEYS)]
    meant = _OTHER_WORDS.get(key.lower()) or nearest(key.lower(), names)
    return f"a rule has no such key. The nearest is {meant}."


def _some(read: values.Reader) -> Callable[[Any], tuple[Any, ...]]:
    def read_some(value: Any) -> tuple[Any, ...]:
        if not (found := values.list_of(read)(value)):
            raise ValueError("the list is empty")
        return tuple(found)

    return read_some


def _name(value: Any) -> str:
    """It goes into a header, a metric and the history as one word."""
    name = "_".join(values.text(value).split())
    if not re.fullmatch(rf"[\w.-]{{1,{MAX_NAME_CHARACTERS}}}", name, re.ASCII):
        raise ValueError(
            f"expected up to {MAX_NAME_CHARACTERS} ASCII letters, digits, _ . or -, not {value!r}"
        )
    return name


def _points(value: Any) -> float:
    if abs(values.number(value)) > MAX_POINTS:
        raise ValueError(f"expected -{MAX_POINTS} to {MAX_POINTS}, or else give an action")
    return float(value)


def _fact(value: Any) -> Fact:
    names = [fact.value for fact in Fact if fact is not Fact.RULE]
    if (name := values.text(value).upper()) not in names:
        raise ValueError(f"there is no finding {value!r}. The nearest is {nearest(name, names)}.")
    return Fact(name)


def _verified(value: Any) -> str:
    entry = networks.list_entry(value)
    if not isinstance(entry, str):
        raise ValueError("expected an address or a domain. A network is a `client`.")
    return entry


_OWN_KEYS: dict[str, values.Reader] = {
    "name": _name,
    "points": _points,
    "action": lambda value: RuleAction(values.one_of(*RuleAction)(value)),
    "for": _some(people.scope),
    "expires": values.expiry,
    "note": values.text,
}
_CONDITION_KEYS: dict[str, values.Reader] = {
    **{field.value: patterns.narrow_pattern for field in Field if field is not Field.AUTHOR},
    "header": patterns.pattern,
    "link": patterns.host_pattern,
    "client": networks.network,
    "finding": _fact,
    "verified": _verified,
}
_OTHER_WORDS = {
    "body": "text", "uri": "link", "url": "link", "score": "points", "to": "recipient",
    "domain": "for", "user": "for", "ip": "client", "network": "client", "filename": "attachment",
    "description": "note", "not": "not_subject, not_finding and the like",
}  # fmt: skip
