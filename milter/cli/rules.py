"""`postsift rules`: the site's rules, and what they would hit."""

import json
import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from milter.admin.rule_trial import Hit, RuleTrial, Tried
from milter.cli import options
from milter.cli.batches import Batch, map_batches
from milter.cli.messages import Skipped, each_message
from milter.cli.output import printable, warn
from milter.cli.times import local_time
from milter.config.loader import load_settings
from milter.config.rule_files import read_rule_file
from milter.config.rules import Rule
from milter.config.settings import Settings
from milter.config.stores import scoring_store
from milter.pipeline.verdict import shown_score
from spam_model.errors import PostsiftError

_file_option = click.option(
    "--rules",
    "rule_file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Take the rules from this file, and not those of the config.",
)


@dataclass
class _Tally:
    hits: int = 0
    wanted: int = 0
    """Those that score under `tag_at` with no rules."""
    examples: list[Hit] = field(default_factory=list)


@click.group()
def rules() -> None:
    """List the rules, and try them on real mail. See docs/rules.md.

    \b
    Examples:
      postsift rules list
      postsift rules test ~/Maildir
    """


@rules.command("list")
@_file_option
@options.json_option
@options.state_option
@options.config_option
def list_(rule_file: Path | None, as_json: bool, state: Path | None, config: Path | None) -> None:
    """Check the rules, and list them in their order.

    \b
    Example:
      postsift rules list --rules draft.toml
    """
    found = _settings(rule_file, state, config).rules
    for rule in found:
        line = f"{_title(rule)}  {rule.place}{rule.note and '  # '}{rule.note}"
        click.echo(json.dumps(_as_dict(rule)) if as_json else printable(line))
    if not found:
        click.echo("There are no rules.", err=True)


@rules.command()
@_file_option
@click.option("--user", metavar="USER", help="The recipient. Default: from each message's headers.")
@click.option(
    "--examples",
    type=click.IntRange(0),
    default=5,
    metavar="N",
    help="Show so many of each rule's hits, the lowest scores first. Default: 5.",
)
@options.json_option
@options.state_option
@options.config_option
@options.paths_argument
def test(
    rule_file: Path | None,
    user: str | None,
    examples: int,
    as_json: bool,
    state: Path | None,
    config: Path | None,
    paths: tuple[str, ...],
) -> None:
    """Say what each rule would hit. Try it on wanted mail before you let it refuse any.

    PATH is a message, an mbox, a Maildir, a folder of these, or - for standard input.
    Each score shown is that without the rules.

    \b
    Examples:
      postsift rules test Inbox.mbox Junk.mbox
      postsift rules test --rules draft.toml --examples 50 ~/Maildir
    """
    settings = _settings(rule_file, state, config)
    if not settings.rules:
        raise PostsiftError(
            "there are no rules. Add [[rules]] to the config, or give --rules FILE."
        )
    trial, skipped = RuleTrial(settings, scoring_store(settings, warn), user), Skipped()

    def try_batch(batch: Batch) -> list[Tried]:
        return list(map(trial.on, batch))

    tallies = {rule.name: _Tally() for rule in settings.rules}
    messages = unchecked = 0
    for results in map_batches(try_batch, each_message(paths, skipped)):
        messages += len(results)
        unchecked += sum(not each.is_checked for each in results)
        for hit in (each.hit for each in results if each.hit):
            for tally in map(tallies.__getitem__, hit.rules):
                tally.hits += 1
                tally.wanted += hit.score < settings.tag_at
                tally.examples.append(hit)
        for tally in tallies.values():
            tally.examples = sorted(tally.examples, key=lambda hit: hit.score)[:examples]
    for rule in settings.rules:
        tally = tallies[rule.name]
        click.echo((_for_programs if as_json else _for_people)(rule, tally, messages))
    if unchecked and any(c.coverage for rule in settings.rules for c in rule.conditions):
        warn(
            f"{unchecked} of {messages} messages bear no Authentication-Results of this server's, "
            "so no condition on the sender's checks holds for them."
        )
    skipped.fail_if_any()


def _settings(rule_file: Path | None, state: Path | None, config: Path | None) -> Settings:
    settings = load_settings(config, state=state)
    return replace(settings, rules=read_rule_file(rule_file)) if rule_file else settings


def _title(rule: Rule) -> str:
    terms = [rule.effect]
    if rule.scopes:
        terms.append(f"for {', '.join(scope.removeprefix('@') for scope in rule.scopes)}")
    if rule.expires < math.inf:
        word = "until" if rule.expires > time.time() else "EXPIRED"
        terms.append(f"{word} {local_time(rule.expires)}")
    return f"{rule.name} ({'; '.join(terms)})"


def _as_dict(rule: Rule) -> dict[str, Any]:
    return {
        "name": rule.name,
        "points": None if rule.action else rule.points,
        "action": rule.action,
        "for": rule.scopes,
        "expires": None if rule.expires == math.inf else rule.expires,
        "note": rule.note,
        "place": rule.place,
    }


def _for_programs(rule: Rule, tally: _Tally, messages: int) -> str:
    examples = [{k: v for k, v in hit._asdict().items() if k != "rules"} for hit in tally.examples]
    counts = {"messages": messages, "hits": tally.hits, "hits_under_tag_at": tally.wanted}
    return json.dumps(_as_dict(rule) | counts | {"examples": examples})


def _for_people(rule: Rule, tally: _Tally, messages: int) -> str:
    wanted = f", {tally.wanted} of them not spam by their score" if tally.hits else ""
    lines = [f"{_title(rule)}: hits {tally.hits} of {messages}{wanted}"]
    for hit in tally.examples:
        lines.append(f"{shown_score(hit.score):>8}  {hit.author}  {hit.subject[:70]}  {hit.source}")
    return "\n".join(map(printable, lines))
