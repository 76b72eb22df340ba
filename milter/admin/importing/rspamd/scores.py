"""rspamd's scores on postsift's scale.

rspamd tags at 6 and rejects at 15, where postsift has 5 and 10. A threshold keeps its ratio to
those, but never falls below them: a low one was tuned to rspamd's rules, and would cost wanted
mail here. A score then keeps its place among the thresholds, so alone it does what it did before.
"""

import math
from typing import Any, NamedTuple

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.draft import Draft
from milter.admin.importing.rspamd.folder import Node
from milter.admin.importing.sources import Line

ADD_HEADER, REJECT = 6.0, 15.0
TAG_AT, REJECT_AT = 5.0, 10.0
NEVER = 1000.0
WANTS_SPAM = {"tag_at": NEVER, "reject_at": "off"}


class Scale(NamedTuple):
    add_header: float = ADD_HEADER
    reject: float = REJECT
    """Either is infinite where the action is turned off."""

    @property
    def tag_at(self) -> float:
        lowest = min(self.add_header, self.reject)
        return round(min(NEVER, max(TAG_AT, lowest * TAG_AT / ADD_HEADER)), 1)

    @property
    def reject_at(self) -> float:
        return round(max(REJECT_AT, self.tag_at, self.reject * REJECT_AT / REJECT), 1)

    def points(self, score: float) -> float:
        low = min(self.add_header, self.reject, NEVER)
        if score <= low or self.reject == math.inf:
            return round(score * self.tag_at / low, 2)
        if score >= self.reject:
            return round(score * self.reject_at / self.reject, 2)
        share = (score - low) / (self.reject - low)
        return round(self.tag_at + share * (self.reject_at - self.tag_at), 2)


def read_actions(actions: Node, base: Scale, draft: Draft) -> tuple[Scale, dict[str, Any]]:
    """The scale, and the settings for those thresholds that are written."""
    found: dict[str, float] = {}
    for key, node in actions.children.items():
        name = key.replace(" ", "_")
        if name in ("add_header", "rewrite_subject", "reject"):
            score = node["score"] if node.children else node
            with draft.attempt(*score.lines):
                number = math.inf if score.text == "null" else score.number
                if number <= 0:
                    raise Unconvertible("expected a score above 0")
                found[name] = number
        elif name == "greylist":
            draft.skip("postsift does not greylist", *node.lines)
    tagging = min(found.get("add_header", base.add_header), found.get("rewrite_subject", math.inf))
    scale = Scale(tagging, found.get("reject", base.reject))
    settings: dict[str, Any] = {"tag_at": scale.tag_at} if found.keys() - {"reject"} else {}
    if "reject" in found:
        settings["reject_at"] = "off" if scale.reject == math.inf else scale.reject_at
    if found.get("rewrite_subject", math.inf) < scale.reject:
        with draft.attempt(*actions["subject"].lines):
            tag, mark, after = (actions["subject"].text or "*** SPAM *** %s").partition("%s")
            if not mark or after or "%" in tag or not (tag.isascii() and tag.isprintable()):
                raise Unconvertible("postsift's tag is fixed ASCII text before the subject")
            settings["subject_tag"] = tag.strip() or "off"
    return scale, settings


class Symbols:
    """The scores that groups give to symbols. They win over a module's own."""

    def __init__(self, tree: Node) -> None:
        self._scores: dict[str, Node] = {}
        for keys, node in tree.walk():
            if keys[-1:] in (("score",), ("weight",)) and {"symbols", "symbol"} & set(keys[:-2]):
                earlier = self._scores.get(keys[-2])
                if earlier is None or earlier.priority <= node.priority:
                    self._scores[keys[-2]] = node

    def score(self, symbol: str, own: Node) -> tuple[float, list[Line]]:
        node = self._scores.get(symbol, own)
        return (node.number if node.values else 0.0), node.lines

    @property
    def lines(self) -> list[Line]:
        return [line for node in self._scores.values() for line in node.lines]
