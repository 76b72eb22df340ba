"""What `history` and `quarantine` share: the options of a search, and a verdict in words."""

from typing import Any

import click

from milter.cli.options import Command
from milter.cli.output import printable
from milter.cli.times import Moment, local_time
from milter.pipeline.headers import MIN_TEST_POINTS
from milter.pipeline.verdict import Cause, shown_score
from milter.records.log import MAX_FIELD_CHARS, quoted


def search_options(command: Command) -> Command:
    """Each is a field of a `Search`."""

    def part(name: str, text: str) -> Any:
        return click.option(name, default="", metavar="TEXT", callback=_bare, help=text)

    when = "A span such as 2h or 3d, or a local date, with or without a time."
    for option in reversed(
        (
            click.argument("term", default="", metavar="[ID | QUEUE_ID | ADDRESS]", callback=_bare),
            part("--sender", "Part of the sender, or of From."),
            part("--recipient", "Part of a recipient."),
            part("--subject", "Part of the subject, where that is kept."),
            part("--message-id", "Part of the Message-ID."),
            part("--login", "The login of outgoing mail."),
            click.option("--since", type=Moment(), metavar="WHEN", help=when),
            click.option("--until", type=Moment(is_end=True), metavar="WHEN", help="The same."),
            click.option("--min-score", type=float, metavar="SCORE"),
            click.option("--max-score", type=float, metavar="SCORE"),
        )
    ):
        command = option(command)
    return command


def _bare(_context: click.Context, option: click.Parameter, text: str) -> str:
    """Without the brackets that a log or a bounce puts around an address. Rows are cut short."""
    bare = printable(text).strip(" " if option.name == "subject" else " <>")
    return bare[: MAX_FIELD_CHARS - 1]


def describe_verdict(row: dict[str, Any]) -> str:
    when = local_time(row["time"])
    score = "not scored" if row["score"] is None else f"score {shown_score(row['score'])}"
    cause = "" if row["cause"] == Cause.SCORE else f" ({row['cause']})"
    route = {
        "via": row["via"],
        "client": row["client"],
        "name": row["client_name"],
        "helo": row["helo"] and quoted(row["helo"]),
        "login": row["login"] and quoted(row["login"]),
        "queue id": row["queue_id"],
    }
    findings = [f"{each['name']} {each['detail']}".rstrip() for each in row["findings"]]
    author = "" if row["author"] in ("", row["sender"].lower()) else f" (From: {row['author']})"
    origin = f"from <{row['sender']}>{author}"
    lines = [
        f"{when}  {row['id']}  {row['action']}{cause}, {score}",
        f"  {origin} to {', '.join(row['recipients']) or 'no one named'}",
        *([f"  subject: {row['subject']}"] if row["subject"] else []),
        *([f"  message-id: {row['message_id']}"] if row["message_id"] else []),
        "  " + ", ".join(f"{k} {v}" for k, v in (route | {"model": row["model"]}).items() if v),
        *([f"  found: {', '.join(findings)}"] if findings else []),
        *([f"  reply: {row['outcome']}"] if row["outcome"] else []),
        *(
            f"  {reason['points']:+7.1f}  {reason['name']:<20} {reason['detail']}".rstrip()
            for reason in sorted(row["reasons"], key=lambda reason: -abs(reason["points"]))
            if abs(reason["points"]) >= MIN_TEST_POINTS
        ),
    ]
    return "\n".join(map(printable, lines))
