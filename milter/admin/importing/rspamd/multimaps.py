"""rspamd's multimaps, as lists and rules."""

import re
from collections.abc import Callable
from typing import NamedTuple

from milter.admin.importing import conditions, fields, senders
from milter.admin.importing.conditions import Match, Unconvertible, all_of, exact, narrower
from milter.admin.importing.draft import Draft, Effect, Entry, is_favour
from milter.admin.importing.patterns import Pattern, as_glob, from_glob, literal
from milter.admin.importing.recipients import add_thresholds
from milter.admin.importing.rspamd.folder import Folder, Node
from milter.admin.importing.rspamd.maps import map_pattern, read_map
from milter.admin.importing.rspamd.scores import WANTS_SPAM, Scale, Symbols
from milter.config.rules import RuleAction
from spam_model.addressing.domains import registered_domain

_KEYS = {
    "type", "map", "url", "filter", "header", "symbol", "score", "action", "prefilter", "regexp",
    "description", "glob", "multi", "one_shot", "group", "message", "require_symbols", "enabled",
    "disabled", "extract_from", "skip_archives", "skip_detected",
}  # fmt: skip
_ACTIONS = {
    "accept": RuleAction.ACCEPT, "no action": RuleAction.ACCEPT, "reject": RuleAction.REJECT,
    "add header": RuleAction.TAG, "rewrite subject": RuleAction.TAG,
}  # fmt: skip
_FINDINGS = {
    "DMARC_POLICY_ALLOW": exact("finding", "DMARC_PASS"),
    "DMARC_POLICY_REJECT": narrower("finding", "DMARC_REJECT"),
    "DMARC_POLICY_QUARANTINE": narrower("finding", "DMARC_QUARANTINE"),
    "R_DKIM_ALLOW": narrower("finding", "DKIM_PASS"),
    "R_SPF_ALLOW": narrower("finding", "SPF_PASS"),
    "R_SPF_FAIL": narrower("finding", "SPF_FAIL"),
    "R_SPF_SOFTFAIL": narrower("finding", "SPF_SOFTFAIL"),
}
_ADDRESS_PARTS = {
    "email": "address", "email:addr": "address", "email:user": "user", "email:domain": "domain",
    "email:domain:tld": "site",
}  # fmt: skip
_PARTS = {
    "ip": {"": "whole"},
    "from": {"": "any", **_ADDRESS_PARTS},
    "rcpt": {"": "any", **_ADDRESS_PARTS},
    "header": {"": "whole", "email:name": "name", **_ADDRESS_PARTS},
    "url": {"": "whole", "host": "whole", "tld": "site", "full": "link"},
    "filename": {"": "whole", "extension": "extension", "ext": "extension"},
    "content": {"text": "text", "oneline": "text"},
}
_FIELDS = {
    "ip": "client", "from": "sender", "rcpt": "recipient", "url": "link", "content": "text",
    "filename": "attachment",
}  # fmt: skip
_REMARKS = {"attachment": "The names inside a zip file count too."}


class Target(NamedTuple):
    """What a map is looked up with."""

    key: str
    """The rule's field."""
    part: str
    """A "site" is a registered domain, and "any" is an address, its user or its domain."""

    @property
    def is_address(self) -> bool:
        return self.key != "link" and self.part in ("any", *_ADDRESS_PARTS.values())


def convert_multimaps(folder: Folder, scale: Scale, symbols: Symbols, draft: Draft) -> None:
    maps = []
    for name, rule in folder.tree["multimap"].children.items():
        try:
            maps.append(_Multimap(name, rule, scale, symbols, draft))
        except Unconvertible as why:
            draft.skip_rest(str(why), rule.lines)
    for each in sorted(maps, key=lambda each: is_favour(each.effect)):
        try:
            each.convert(folder)
        except Unconvertible as why:
            draft.skip_rest(str(why), each.rule.lines)


class _Multimap:
    def __init__(self, name: str, rule: Node, scale: Scale, symbols: Symbols, draft: Draft) -> None:
        self.rule, self._draft = rule, draft
        rule.require_enabled()
        self._target = _target(rule)
        if unknown := sorted(rule.children.keys() - _KEYS):
            raise Unconvertible(f"postsift has nothing like its {unknown[0]}")
        self._name = rule["symbol"].text or name
        score, self._score_lines = symbols.score(self._name, rule["score"])
        self.effect: Effect = scale.points(score)
        if action := rule["action"].text.lower().replace("_", " "):
            if action not in _ACTIONS:
                raise Unconvertible("only accept, reject, add header and rewrite subject convert")
            self.effect = _ACTIONS[action]
        elif not self.effect:
            raise Unconvertible("it has no action, and no score in these files")
        self._blocks = action == "reject" or (not action and score >= scale.reject)
        required = rule["require_symbols"].text
        self._required = [conditions.from_expression(required, _finding)] if required else []
        self._note = rule["description"].text

    def convert(self, folder: Folder) -> None:
        draft, rule = self._draft, self.rule
        kind, entries = read_map(rule, folder, draft)
        self._add(kind, entries)
        if not any(draft.is_used(line) for _, line in entries):
            raise Unconvertible("no entry of its map converts" if entries else "its map is empty")
        draft.skip("postsift gives a rejected sender no reason", *rule["message"].lines)
        draft.use_rest([*self._score_lines, *rule.lines])

    def _add(self, kind: str, entries: list[Entry]) -> None:
        draft, name, effect, target = self._draft, self._name, self.effect, self._target
        is_sender = target.key.lower() in ("sender", "header.from") and target.is_address
        is_listed = not self._required and (self._blocks or effect is RuleAction.ACCEPT)
        if target.key == "client" and is_listed:
            senders.add_networks(draft, "block" if self._blocks else "allow", entries)
        elif target.key == "client":
            self._add_rule(entries, senders.network)
        elif target.key == "recipient" and is_listed and is_favour(effect):
            for text, line in self._globs(kind, entries):
                if not text.startswith("*@*."):  # a domain's table covers those
                    with draft.attempt(line):
                        add_thresholds(draft, text, WANTS_SPAM)
        elif is_sender and is_favour(effect):
            proof = all_of([senders.ANY_PASS, *self._required])
            senders.allow(draft, name, self._globs(kind, entries), effect, proof)
        elif is_sender and is_listed and kind != "regexp":
            senders.block(draft, name, self._globs(kind, entries), target.key)
        elif target.is_address and kind != "regexp":
            globs = self._globs(kind, entries)
            self._add_rule(globs, lambda glob: senders.address_pattern(glob, target.key))
        else:
            self._add_rule(entries, lambda key: _pattern(key, kind, target))

    def _add_rule(self, entries: list[Entry], convert: Callable[[str], str]) -> None:
        def match(values: tuple[str, ...]) -> Match:
            key = self._target.key
            is_bounded = key == "text" and any(fields.is_bounded(value) for value in values)
            remark = fields.GAP_REMARK if is_bounded else _REMARKS.get(key, "")
            return all_of([narrower(key, *values, remark=remark), *self._required])

        found = self._draft.converted(entries, convert)
        self._draft.add_list_rule(self._name, self.effect, found, match, self._note)

    def _globs(self, kind: str, entries: list[Entry]) -> list[Entry]:
        """Each as a wildcard pattern for the whole address."""
        part = self._target.part
        found = self._draft.converted(entries, lambda key: _glob(key, kind, part))
        sites = found if part == "site" else []
        return found + [Entry(f"*@*.{text[2:]}", line) for text, line in sites if text[2] != "*"]


def _finding(symbol: str) -> Match:
    if symbol not in _FINDINGS:
        raise Unconvertible(f"it depends on the symbol {symbol}")
    return _FINDINGS[symbol]


def _target(rule: Node) -> Target:
    kind = rule["type"].text
    if kind not in _PARTS:
        is_named = re.fullmatch(r"[a-z_]+", kind)
        raise Unconvertible(
            f"postsift has no maps of type {kind}" if is_named else "it has no type"
        )
    if (part := _PARTS[kind].get(rule["filter"].text)) is None:
        raise Unconvertible("rules do not see what its filter picks")
    if rule["skip_archives"].is_on:
        raise Unconvertible("it skips archives, and a rule would hit the names inside a zip file")
    if kind == "header":
        if not (header := rule["header"].text):
            raise Unconvertible("it names no header")
        return Target(fields.header_key(header), part)
    if kind in ("from", "rcpt") and rule["extract_from"].text == "mime":
        return Target("header.From" if kind == "from" else "header.To", part)
    return Target(_FIELDS[kind], part)


def _glob(key: str, kind: str, part: str) -> str:
    if kind == "regexp":
        key = as_glob(map_pattern(key))
    elif not key or (not kind and re.search(r"[*?]", key)):
        raise Unconvertible(f"{key} matched nothing, since this map has no wildcards")
    if part == "user":
        return f"{key}@*"
    if "@" in key and part in ("domain", "site"):
        raise Unconvertible(f"{key} matched nothing, since this map is for domains")
    if "@" in key or part == "address":
        return key
    if "." not in key.strip("."):
        raise Unconvertible(f"{key} is no whole address or domain")
    if part == "site" and not kind:
        _require_site(key)
    return f"*@{key}"


def _require_site(key: str) -> None:
    if registered_domain(f"any.{key.lower()}") != key.lower():
        raise Unconvertible(f"{key} is no registered domain, which is all that this map matched")


def _pattern(key: str, kind: str, target: Target) -> str:
    part = target.part
    if kind == "regexp":
        pattern = map_pattern(key)
    elif part in ("text", "link"):
        raise Unconvertible("it matched only a whole text or link, which rules do not see")
    elif part == "site" and not kind:
        _require_site(key)
        return fields.host_and_below(key)
    else:
        pattern = from_glob(key) if kind else Pattern(("^", *literal(key), "$"))
    if part == "site":
        pattern = fields.on_site(pattern)
    elif part == "any" and "^" in pattern.tokens and "@" not in pattern.tokens:
        pattern = fields.within(pattern, fields.DOMAIN)
    elif part in _FITTINGS:
        pattern = _FITTINGS[part](pattern)
    if target.is_address and target.key.startswith("header."):
        pattern = fields.within(pattern, fields.ADDRESS)
    return pattern.narrow()


_FITTINGS: dict[str, Callable[[Pattern], Pattern]] = {
    "text": fields.in_text,
    "link": fields.on_host,
    "domain": lambda pattern: fields.within(pattern, fields.DOMAIN),
    "user": lambda pattern: fields.within(pattern, fields.LOCAL_PART),
    "name": lambda pattern: fields.within(pattern, fields.DISPLAY_NAME),
    "extension": lambda pattern: fields.within(pattern, fields.EXTENSION),
}
