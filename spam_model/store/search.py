"""What is asked of the verdicts in the history or the quarantine, and its form in SQL."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_ADDRESSES = ("sender", "author", "recipients")


class Search(NamedTuple):
    """All that is given must hold. Letter case is ignored."""

    term: str = ""
    """Our id, a queue id, a client's address, or part of any address."""
    sender: str = ""
    """Part of the envelope's, or of From. The next three are parts too."""
    recipient: str = ""
    subject: str = ""
    message_id: str = ""
    login: str = ""
    rule: str = ""
    action: str | None = None
    causes: Sequence[str] = ()
    since: float | None = None
    until: float | None = None
    min_score: float | None = None
    max_score: float | None = None
    times: Sequence[float] = ()
    ids: Sequence[str] = ()
    """No index leads to an id in the history, so give times with these."""

    def as_sql(self) -> tuple[str, list[Any]]:
        """A condition on the columns of a HistoryRow, and its parameters."""
        clauses, parameters = ["true"], []
        bounds = {
            "time >= ?": self.since,
            "time < ?": self.until,
            "score >= ?": self.min_score,
            "score <= ?": self.max_score,
            "action = ?": self.action or None,
        }
        for clause, value in bounds.items():
            if value is not None:
                clauses.append(clause)
                parameters.append(value)
        for column, values in (("cause", self.causes), ("time", self.times), ("id", self.ids)):
            if values:
                clauses.append(f"{column} IN ({', '.join('?' * len(values))})")
                parameters += values
        if self.login:  # a name with no domain is that name in any
            clauses.append("(login LIKE ? ESCAPE '\\' OR login LIKE ? ESCAPE '\\')")
            parameters += [escaped(self.login), f"{escaped(self.login)}@%"]
        for text, parts_of, wholes_of in (
            (self.message_id, ("message_id",), ()),
            (folded(self.subject), ("subject", "folded_subject"), ()),
            (self.recipient, ("recipients",), ()),
            (self.sender, ("sender", "author"), ()),
            (self.term, _ADDRESSES, ("id", "queue_id", "client")),
        ):
            if text:
                literal = escaped(text)
                likes = (f"{column} LIKE ? ESCAPE '\\'" for column in (*parts_of, *wholes_of))
                clauses.append(f"({' OR '.join(likes)})")
                parameters += [f"%{literal}%"] * len(parts_of) + [literal] * len(wholes_of)
        if self.rule:  # the first test is the quick one, and the second ends the name
            words, name = "(replace(findings, ?, ' ') || ' ')", f"%RULE {escaped(self.rule)}"
            clauses.append(f"findings LIKE ? ESCAPE '\\' AND {words} LIKE ? ESCAPE '\\'")
            parameters += [f"{name}%", "\n", f"{name} %"]
        return " AND ".join(clauses), parameters


def escaped(text: str) -> str:
    """For LIKE."""
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


def folded(subject: str) -> str:
    """A search ignores the case of ASCII letters alone."""
    return " ".join(subject.casefold().split())
