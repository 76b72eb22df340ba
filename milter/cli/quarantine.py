"""`postsift quarantine`: find, read, release and delete the mail that has been kept."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from milter.admin.ages import some_of
from milter.admin.quarantine import kept
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable, warn
from milter.cli.times import local_time
from milter.cli.verdicts import describe_verdict, search_options
from milter.config.endpoints import TcpAddress, tcp_address
from milter.config.people import user as user_name
from milter.config.settings import Settings
from milter.pipeline.verdict import shown_score
from spam_model.days import DAY_SECONDS
from spam_model.errors import PostsiftError
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.search import Search

SHOWN_ITEMS = 20

Teach = Callable[[KeptMessage, bool, Sequence[str | None]], None]
"""Gets the message, whether it is spam, and whose word that is."""

_ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")
_via_option = click.option(
    "--via", type=tcp_address, metavar="HOST:PORT", help="The SMTP server. Default: release_to."
)


@click.group()
def quarantine() -> None:
    """Find, release and delete kept mail. See docs/quarantine.md.

    \b
    Examples:
      postsift quarantine list --recipient bob@example.org
      postsift quarantine show 5C1D0A7E93B2
      postsift quarantine release --learn 5C1D0A7E93B2
    """


@quarantine.command("list")
@search_options
@click.option("--all", "released", is_flag=True, help="Also what has been released.")
@click.option("--ids", "only_ids", is_flag=True, help="Print only the ids, for xargs.")
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="Only the last N.")
@json_option
@state_option
@config_option
def list_(
    released: bool,
    only_ids: bool,
    limit: int | None,
    as_json: bool,
    state: Path | None,
    config: Path | None,
    **search: Any,
) -> None:
    """List kept messages, one a line. The newest comes last.

    \b
    Examples:
      postsift quarantine list --subject invoice --since 3d
      postsift quarantine list --json example.net
    """
    settings = settings_despite_faults(state, config)
    stored, asked, message = kept.store_of(settings).quarantine, Search(**search), None
    for message in (
        reversed(stored.find(asked, limit, released=released))
        if limit
        else stored.walk(asked, released=released)
    ):
        line = message.verdict.id if only_ids else printable(_line(message))
        click.echo(json.dumps(message.as_dict()) if as_json else line)
    if message is None:
        off = "" if settings.has_quarantine else " The config does not turn the quarantine on."
        click.echo(printable(f"No kept mail found in {settings.store_place}.{off}"), err=True)


@quarantine.command()
@click.argument("id_", metavar="ID")
@click.option("--raw", is_flag=True, help="Write the message itself, for a file or a pipe.")
@json_option
@state_option
@config_option
def show(id_: str, raw: bool, as_json: bool, state: Path | None, config: Path | None) -> None:
    """Show why a message was kept, and its text, links and attachments.

    \b
    Examples:
      postsift quarantine show 5C1D0A7E93B2
      postsift quarantine show --raw 5C1D0A7E93B2 > message.eml
    """
    from milter.frontends.smtp.wire import mend_line_ends
    from spam_model.reading import read_mail

    settings = settings_despite_faults(state, config)
    message = kept.kept_message(settings, id_)
    content = mend_line_ends(kept.content_of(settings, message))
    if raw and sys.stdout.isatty():  # which would obey what the sender has put in
        click.echo("\n".join(map(printable, content.decode(errors="replace").split("\r\n"))))
        return
    if raw:
        click.echo(content, nl=False)
        return
    mail = read_mail(content)
    names, links = [name or kind for name, kind in mail.attachments], [*dict.fromkeys(mail.links)]
    if as_json:
        shown = {"text": mail.text, "links": links, "attachments": names}
        click.echo(json.dumps(message.as_dict() | shown))
        return
    until = local_time(message.verdict.time + settings.quarantine_days * DAY_SECONDS)
    waiting = f"waiting for {', '.join(message.waiting)}" if message.waiting else "released"
    lines = [
        f"  {waiting}; {message.size:,} bytes, kept until {until}",
        *(f"  attachment: {name}" for name in names[:SHOWN_ITEMS]),
        *(f"  link: {link[:200]}" for link in links[:SHOWN_ITEMS]),
        "",
        *mail.text.split("\n"),
    ]
    click.echo("\n".join([describe_verdict(message.as_dict()), *map(printable, lines)]))


@quarantine.command()
@_ids_argument
@click.option("--learn", "--ham", "learn", is_flag=True, help="Also learn it as wanted.")
@click.option(
    "--recipient", multiple=True, metavar="ADDRESS", help="Only to this one of its recipients."
)
@_via_option
@state_option
@config_option
def release(
    ids: tuple[str, ...],
    learn: bool,
    recipient: tuple[str, ...],
    via: TcpAddress | None,
    state: Path | None,
    config: Path | None,
) -> None:
    """Deliver messages to their recipients, unfiltered.

    With --recipient, --learn counts as that user's word, and otherwise as the administrator's.

    \b
    Examples:
      postsift quarantine release --learn 5C1D0A7E93B2
      postsift quarantine release --recipient bob@example.org 5C1D0A7E93B2
    """
    from milter.admin.quarantine import releasing  # slow to import

    settings = _settings(state, config, via)
    teach = click.get_current_context().with_resource(_teaching(settings, len(ids) > 1))

    def release_one(message: KeptMessage) -> None:
        id_, handover = message.verdict.id, releasing.release(settings, message, recipient)
        if handover.taken:
            click.echo(printable(f"{id_}: released to {', '.join(handover.taken)}"))
        if learn and handover.taken:
            teach(message, False, handover.taken if recipient else [None])
            if order := kept.standing_order(message):
                warn(f"the next such message will be kept too, because of {order}")
        if handover.refusals:
            whom, reply = some_of([*handover.refusals], 1), next(iter(handover.refusals.values()))
            raise PostsiftError(f"{id_} stays in the quarantine for {whom}: {reply}")

    _for_each(settings, ids, release_one)


@quarantine.command()
@_ids_argument
@click.option("--learn", "--spam", "learn", is_flag=True, help="First learn it as spam.")
@state_option
@config_option
def delete(ids: tuple[str, ...], learn: bool, state: Path | None, config: Path | None) -> None:
    """Erase messages now.

    \b
    Example:
      postsift quarantine delete --learn 5C1D0A7E93B2
    """
    settings = _settings(state, config)
    teach = click.get_current_context().with_resource(_teaching(settings, len(ids) > 1))

    def delete_one(message: KeptMessage) -> None:
        if learn:
            teach(message, True, [None])
        kept.delete(settings, message)
        click.echo(f"{message.verdict.id}: deleted")

    _for_each(settings, ids, delete_one)


@quarantine.command()
@click.option("--each-user", is_flag=True, help="One for each recipient, of that user's own mail.")
@click.option("--for", "user", type=user_name, metavar="USER", help="Only this user's.")
@click.option("--send", is_flag=True, help="Mail it, and do not print it.")
@click.option("--to", type=user_name, metavar="ADDRESS", help="Mail it here, not to postmaster.")
@_via_option
@state_option
@config_option
def digest(
    each_user: bool,
    user: str | None,
    send: bool,
    to: str | None,
    via: TcpAddress | None,
    state: Path | None,
    config: Path | None,
) -> None:
    """Summarise the kept mail that no digest has listed yet, the least sure first. Run it daily.

    A printed one also repeats the last day's. With nothing to list, nothing is printed or sent.

    \b
    Examples:
      postsift quarantine digest
      postsift quarantine digest --send --to admin@example.org
      postsift quarantine digest --send --each-user
    """
    from milter.admin.quarantine import digest as digests  # slow to import

    if to and (each_user or user):
        raise click.UsageError("--to is for the administrator's digest. Users get their own.")
    settings, send = _settings(state, config, via), send or bool(to)
    turn = kept.store_of(settings).turn("digest", waiting=lambda: None)
    click.get_current_context().with_resource(turn)  # or two servers would each send it
    found = digests.gather(
        settings, each_user or bool(user), None if send else time.time() - DAY_SECONDS
    )
    refused = False
    for each in (each for each in found if user in (None, each.reader)):
        recipient = each.reader or to or "postmaster"
        if not send:
            click.echo(digests.as_text(settings, each))
            if not each.reader:  # a user has not seen what is printed here
                digests.mark_read(settings, each)
        elif refusal := digests.send(settings, each, recipient):
            warn(f"the digest for {recipient} was refused: {refusal}")
            refused = True
        else:
            click.echo(printable(f"Sent to {recipient}: {len(each.messages)} listed."))
    if not found and sys.stderr.isatty():  # cron would mail this
        click.echo("Nothing has been kept since the last digest.", err=True)
    if refused:
        raise SystemExit(1)


def _settings(state: Path | None, config: Path | None, via: TcpAddress | None = None) -> Settings:
    settings = settings_despite_faults(state, config, may_guess=False)
    return replace(settings, release_to=via, release_outgoing_to=via) if via else settings


def _for_each(settings: Settings, ids: tuple[str, ...], act: Callable[[KeptMessage], None]) -> None:
    """One that fails does not stop the rest."""
    failed = False
    for id_ in ids:
        try:
            act(kept.kept_message(settings, id_))
        except PostsiftError as error:
            click.echo(printable(f"Error: {error}"), err=True)
            failed = True
    if failed:
        raise SystemExit(1)


@contextmanager
def _teaching(settings: Settings, are_several: bool) -> Iterator[Teach]:
    """The model is loaded for the first message. For several, the weights are fitted at the end."""
    learner = None

    def teach(message: KeptMessage, spam: bool, users: Sequence[str | None]) -> None:
        from milter.admin.kept_mail import site_learner  # slow to import

        nonlocal learner
        learner, content = learner or site_learner(settings), kept.content_of(settings, message)
        batch = [learner.prepare(content, spam, user) for user in users]
        for user, outcome in zip(users, learner.record(batch, fit=not are_several), strict=True):
            label, whose = "spam" if spam else "ham", f" for {user}" if user else ""
            click.echo(printable(f"{message.verdict.id}: {outcome.value} as {label}{whose}"))

    try:
        yield teach
    finally:
        if learner and are_several:
            learner.catch_up()


def _line(message: KeptMessage) -> str:
    row, waiting = message.verdict, message.waiting
    recipients = f"{waiting[0]}{f' +{len(waiting) - 1}' * (len(waiting) > 1)}" if waiting else ""
    return (
        f"{row.id}  {local_time(row.time)[:-3]} {shown_score(row.score or 0):>6}  "
        f"{row.author or row.sender or '<>'} -> {recipients or '(released)'}  {row.subject[:80]}"
    )
