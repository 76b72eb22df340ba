"""`postsift correspondents`: whom users have written to."""

from pathlib import Path

import click

from milter.admin import correspondents as admin
from milter.admin.ages import plural
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, state_option
from milter.cli.output import printable, progress, warn
from milter.config.loader import load_settings
from milter.config.settings import Settings
from spam_model.addressing.addresses import first_mailbox
from spam_model.findings import Fact
from spam_model.learning.audiences import user_name
from spam_model.mailboxes.mail_root import read_sent

_ANSWERS = {
    Fact.CORRESPONDENT: "{user} has written to {address}.",
    Fact.KNOWN_TO_COLLEAGUE: "Someone else in the domain of {user} has written to {address}.",
    None: "{address} is not a correspondent of {user}.",
}


@click.group()
def correspondents() -> None:
    """Seed, look up and erase whom users have written to.

    \b
    Examples:
      postsift correspondents seed /var/vmail
      postsift correspondents lookup sales@supplier.example --user bob@example.org
      postsift correspondents forget bob@example.org
    """


@correspondents.command()
@click.argument("mail_root", metavar="DIR")
@state_option
@config_option
def seed(mail_root: str, state: Path | None, config: Path | None) -> None:
    """Read each user's Sent folder in a mail store. `train --mail-root` does this too.

    \b
    Example:
      postsift correspondents seed /var/vmail
    """
    if not seed_from(mail_root, load_settings(config, state=state)):
        click.echo(printable(f"No Sent folder in {mail_root} holds recent mail."))


@correspondents.command()
@click.argument("address")
@click.option("--user", metavar="USER", required=True, help="The recipient's address or login.")
@state_option
@config_option
def lookup(address: str, user: str, state: Path | None, config: Path | None) -> None:
    """Say whether a user has written to ADDRESS. Only hashes are kept, so there is no list.

    \b
    Example:
      postsift correspondents lookup sales@supplier.example --user bob@example.org
    """
    if not (bare := first_mailbox(address).address):
        raise click.BadParameter(f"expected an address, not {address!r}", param_hint="ADDRESS")
    admin.kept_since(settings := settings_despite_faults(state, config))
    known = admin.stored_correspondents(settings)
    fact = known.acquaintance(user_name(user), bare) if known else None
    click.echo(printable(_ANSWERS[fact].format(user=user, address=address)))


@correspondents.command()
@click.argument("user")
@state_option
@config_option
def forget(user: str, state: Path | None, config: Path | None) -> None:
    """Erase whom USER has written to so far. Seeding does not bring it back.

    \b
    Example:
      postsift correspondents forget bob@example.org
    """
    count = admin.forget(settings_despite_faults(state, config, may_guess=False), user)
    erased = f"Erased {plural(count, 'hash', 'hashes')} of {user}."
    click.echo(
        printable(erased if count else f"Nothing was remembered of {user}. Is it spelled so?")
    )


def seed_from(mail_root: str, settings: Settings) -> bool:
    """Whether there was any mail to seed from."""
    sent = read_sent(mail_root, lambda *why: warn(": ".join(why)), admin.kept_since(settings))
    messages, users, new = admin.seed(settings, progress(sent, "Reading Sent"))
    if messages:
        click.echo(
            f"Seeded correspondents from Sent (messages: {messages:,}; users: {users:,}; "
            f"new hashes: {new:,})."
        )
    return bool(messages)
