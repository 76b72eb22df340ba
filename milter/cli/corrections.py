"""`postsift corrections`: who taught what, and when."""

import json
from pathlib import Path

import click

from milter.admin.taught import ALL_MAIL, Lesson, list_corrections, teacher_in_words
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable
from milter.cli.times import local_time, since_option

_LAST_TIME = 2**35  # a damaged row may hold any


@click.command()
@click.option("--user", metavar="USER", help="Only this user's.")
@since_option("Only those made since this local date or time.")
@click.option("--spam", is_flag=True, help="Only spam.")
@click.option("--ham", is_flag=True, help="Only wanted mail.")
@click.option(
    "--limit", type=click.IntRange(1, 2**31), default=20, metavar="N", help="Default: the last 20."
)
@json_option
@state_option
@config_option
def corrections(
    user: str | None,
    since: float | None,
    spam: bool,
    ham: bool,
    limit: int,
    as_json: bool,
    state: Path | None,
    config: Path | None,
) -> None:
    """List who taught what, and when. The newest comes last.

    \b
    Examples:
      postsift corrections
      postsift corrections --user bob@example.org --spam --since 2027-01-31 --limit 500
    """
    if spam and ham:
        raise click.UsageError("Give --spam or --ham, not both.")
    settings = settings_despite_faults(state, config)
    lesson, label = None, spam if spam or ham else None
    for lesson in list_corrections(settings, user, since or 0, label, limit):
        click.echo(json.dumps(lesson._asdict()) if as_json else _describe(lesson))
    if lesson is None:
        click.echo(f"No corrections found in {printable(settings.store_place)}.", err=True)


def _describe(lesson: Lesson) -> str:
    when = local_time(min(lesson.time, _LAST_TIME))
    whose = "all mail" if lesson.acts_on == ALL_MAIL else f"mail to {lesson.acts_on}"
    lines = [
        f"{when}  {teacher_in_words(lesson.user)}: {lesson.label}, for {whose}",
        f"  from <{lesson.author}>  {lesson.subject}".rstrip(),
    ]
    return "\n".join(map(printable, lines))
