"""`postsift allow` and `postsift block`, which differ only in their list."""

import json
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from milter.admin import lists
from milter.admin.lists import Listed, place_of
from milter.checks.lists.files import MAX_FILE_BYTES, parse_list, read_list_file
from milter.cli.configured import settings_despite_faults
from milter.cli.options import config_option, json_option, state_option
from milter.cli.output import printable, warn
from milter.cli.times import Moment, local_time
from milter.config.settings import Settings
from spam_model.errors import PostsiftError
from spam_model.store.lists import ListEntry

MAX_REPORTED_ENTRIES = 20


def list_group(name: str, summary: str) -> click.Group:
    is_allowed = name == "allow"

    def command(word: str, text: str, *examples: str) -> Callable[..., Any]:
        return group.command(word, help=_help(text, name, *(f"{word} {e}" for e in examples)))

    group = click.Group(
        name,
        help=_help(
            f"{summary}\n\nENTRY is an address, a domain with its subdomains, an ending such as "
            "'*.xyz', or a network. A change is in effect within two seconds, with no reload.",
            name,
            "add ann@example.com",
            "add example.net --for example.org --expires 30d --note 'ticket 4711'",
            "list",
        ),
    )

    @command("add", f"Put senders on the {name} list.", "ann@example.com --for bob@example.org")
    @_entry_options
    @click.option("--note", default="", metavar="TEXT", help="Why it is there.")
    @click.option(
        "--expires",
        type=Moment(is_future=True, is_end=True),
        metavar="WHEN",
        help="A span such as 12h or 30d, or the last day. Default: never.",
    )
    def add(
        note: str, expires: float | None, state: Path | None, config: Path | None, **given: Any
    ) -> None:
        entries = [
            each._replace(note=printable(note or each.note), expires=expires or math.inf)
            for each in _given_entries(is_allowed, **given)
        ]
        _add(settings_despite_faults(state, config, may_guess=False), entries)

    @command("remove", f"Take senders off the {name} list.", "example.net --for example.org")
    @_entry_options
    def remove(state: Path | None, config: Path | None, **given: Any) -> None:
        entries = _given_entries(is_allowed, **given)
        _remove(settings_despite_faults(state, config, may_guess=False), entries)

    @command("list", f"Show the {name} list, with the config's and the files' entries.", "--json")
    @click.argument("text", default="", metavar="[TEXT]")
    @click.option("--for", "scope", metavar="USER|DOMAIN", help="Only what holds for this mail.")
    @json_option
    @state_option
    @config_option
    def list_(
        text: str, scope: str | None, as_json: bool, state: Path | None, config: Path | None
    ) -> None:
        settings = settings_despite_faults(state, config)
        if rows := lists.find_entries(settings, is_allowed, text, scope, warn):
            click.echo("\n".join(json.dumps(r.as_dict()) if as_json else _line(r) for r in rows))
        else:
            click.echo(f"No entries found in {printable(settings.store_place)}.", err=True)

    return group


def _help(text: str, name: str, *examples: str) -> str:
    return "\n".join([text, "", "\b", "Examples:", *(f"  postsift {name} {e}" for e in examples)])


def _entry_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        config_option,
        state_option,
        click.option(
            "--file",
            type=click.Path(path_type=Path, readable=False, allow_dash=True),
            metavar="FILE",
            help="Take the entries from this file, one a line, or from - for standard input.",
        ),
        click.option(
            "--own",
            "is_own",
            is_flag=True,
            help="It is that user's own wish: it only passes or tags, and yields to your lists.",
        ),
        click.option(
            "--for", "scope", metavar="USER|DOMAIN", help="Whose mail. Default: the whole site's."
        ),
        click.argument("names", nargs=-1, metavar="ENTRY..."),
    ):
        command = option(command)
    return command


def _given_entries(
    is_allowed: bool, names: tuple[str, ...], scope: str | None, is_own: bool, file: Path | None
) -> list[ListEntry]:
    if not (names or file):
        raise click.UsageError("Give an ENTRY, or --file.")
    entries = [ListEntry(lists.entry_name(each), is_allowed=is_allowed) for each in names]
    if file:
        content = (
            sys.stdin.buffer.read(MAX_FILE_BYTES) if str(file) == "-" else read_list_file(file)
        )
        written, faults = parse_list(str(file), content, is_allowed)
        if faults:
            raise PostsiftError("\n".join([*map(printable, faults), "Nothing has changed."]))
        if not written:
            raise PostsiftError(f"{file} has no entries")
        entries += written
    whose = lists.scope_name(scope)
    scoped = (each._replace(scope=each.scope or whose, is_own=is_own) for each in entries)
    return list({each[:3]: each for each in scoped}.values())


def _add(settings: Settings, entries: list[ListEntry]) -> None:
    replaced = lists.add_entries(settings, entries)
    if len(entries) > MAX_REPORTED_ENTRIES:
        click.echo(f"{len(entries)} entries are on the {lists.list_name(entries[0])} list.")
        return
    for entry, old in zip(entries, replaced, strict=True):
        below = "" if re.search("[@/*=]", entry.name) else ", with its subdomains,"
        is_moved = old is not None and old.is_allowed != entry.is_allowed
        moved = f", and no longer on the {lists.list_name(old)} list" if old and is_moved else ""
        click.echo(printable(f"{entry.name}{below} is on {place_of(entry)}{_until(entry)}{moved}."))
        for caution in lists.cautions(settings, entry):
            warn(caution)


def _remove(settings: Settings, entries: list[ListEntry]) -> None:
    were_there = lists.remove_entries(settings, entries)
    missing = [each for each, was_there in zip(entries, were_there, strict=True) if not was_there]
    if len(entries) == 1 and not missing:
        click.echo(printable(f"{entries[0].name} is off {place_of(entries[0])}."))
    elif len(missing) < len(entries):
        click.echo(f"Entries removed: {len(entries) - len(missing)}.")
    if not missing:
        return
    listed, problems = lists.all_entries(settings, warn), []
    for entry in missing[:MAX_REPORTED_ENTRIES]:
        others = [each for each in listed if each.entry.name == entry.name]
        # An entry in the config or in a file can be on this very list, but not for us to remove.
        is_there = any(place_of(each.entry) == place_of(entry) for each in others)
        if is_there:
            problems.append(f"{entry.name} must be removed where it is written.")
        else:
            problems.append(f"{entry.name} is not on {place_of(entry)}.")
        problems += [f"  It is on {place_of(e.entry)}{_source(e)}." for e in others[:5]]
    raise PostsiftError("\n".join(map(printable, problems)))


def _until(entry: ListEntry) -> str:
    return "" if entry.expires == math.inf else f" until {local_time(entry.expires)}"


def _source(listed: Listed) -> str:
    where = "the config" if listed.source == lists.CONFIG else listed.source
    return "" if listed.source == lists.ADDED else f", in {where}"


def _line(listed: Listed) -> str:
    entry = listed.entry
    whose = (entry.scope.removeprefix("@") or "the site") + " (own)" * entry.is_own
    note = f"  # {entry.note}" if entry.note else ""
    return printable(f"{entry.name:<32} for {whose}{_until(entry)}{_source(listed)}{note}")
