"""The speed benchmark's rows, and their Markdown."""

from typing import NamedTuple

HEADING = (
    "| what | postsift | against | result | must reach | goal | reached |\n" + "|---" * 7 + "|"
)
TIMES, SHARE, MEGABYTES = "{:.2f}×", "{:.0%}", "{:.0f} MB"


class Target(NamedTuple):
    """Less is better if the goal is the lower of the two."""

    must: float
    goal: float
    form: str = TIMES

    def reached_by(self, result: float) -> str:
        sign = 1 if self.goal > self.must else -1
        if sign * result >= sign * self.goal:
            return "goal"
        return "must" if sign * result >= sign * self.must else "**neither**"


class Row(NamedTuple):
    what: str
    ours: str
    theirs: str
    result: float
    target: Target

    def __str__(self) -> str:
        must, goal, form = self.target
        limits = (form.format(limit).replace(".00", "") for limit in (must, goal))
        figures = form.format(self.result), *limits, self.target.reached_by(self.result)
        return f"| {' | '.join((self.what, self.ours, self.theirs, *figures))} |"


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.{2 if seconds < 0.1 else 0}f} ms"
