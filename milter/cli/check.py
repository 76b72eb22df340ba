"""`postsift check`: score messages as the daemon would."""

import json
import os
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import click

from milter.checks import site_checks, site_config
from milter.checks.lists.site_lists import AddedEntries
from milter.checks.recorded_findings import recorded_findings
from milter.cli import options
from milter.cli.batches import Batch, map_batches
from milter.cli.messages import Skipped, each_message
from milter.cli.output import printable, warn
from milter.config.dns import SYSTEM
from milter.config.loader import load_settings
from milter.config.networks import parse_ip, public_ip
from milter.config.stores import scoring_store
from milter.config.values import OFF
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from milter.pipeline.verdict import Verdict, shown_score
from spam_model.errors import PostsiftError
from spam_model.reading import Mail, read_mail, read_text
from spam_model.scorer import Scorer


@click.command()
@click.option("--text", metavar="TEXT", help="Score this sentence instead of a message.")
@click.option("--explain", is_flag=True, help="Show what moved each score, with its points.")
@click.option("--user", metavar="USER", help="Score it as for this recipient.")
@click.option("--reject-at", type=float, metavar="SCORE", help="Say reject from this score on.")
@click.option(
    "--dns",
    is_flag=False,
    flag_value="",
    metavar="[system|IP[:PORT]]",
    help="Check SPF, DKIM, DMARC and the DNS lists, with the config's resolver or this one.",
)
@click.option("--client", metavar="IP", help="Who handed it in. Default with --dns: from Received.")
@click.option("--helo", metavar="NAME", help="The name that this client gave itself.")
@click.option(
    "--sender", metavar="ADDRESS", help="The envelope's, or <>. Default with --dns: Return-Path."
)
@options.model_option
@options.state_option
@options.config_option
@options.json_option
@options.paths_argument
def check(
    text: str | None,
    explain: bool,
    user: str | None,
    reject_at: float | None,
    dns: str | None,
    client: str | None,
    helo: str | None,
    sender: str | None,
    model: Path | None,
    state: Path | None,
    config: Path | None,
    as_json: bool,
    paths: tuple[str, ...],
) -> None:
    """Score messages. 5.0 and above is spam.

    PATH is a message, an mbox, a Maildir, a folder of these, or - for standard input.
    Exits 0 when all were read, whatever their scores. Only with --dns is any query made.

    \b
    Examples:
      postsift check --explain message.eml
      postsift check --json Inbox.mbox
      postsift check --dns --client 192.0.2.7 --sender ann@example.org message.eml
      postsift check --text "You have won a prize"
    """
    if dns and (dns == "-" or os.path.lexists(dns)) and dns not in (SYSTEM, OFF):
        dns, paths = "", (dns, *paths)  # as in `--dns message.eml`
    if text is not None and paths:
        raise click.UsageError("Give PATH or --text, not both.")
    if client is not None and not parse_ip(client):
        raise click.UsageError(f"--client: expected an IP address, not {client!r}")
    settings = load_settings(config, state=state, reject_at=reject_at, dns=dns or None)
    if dns == "" and settings.dns is None:
        raise click.UsageError('The config says dns = "off". Give --dns system, or a resolver.')
    use_dns = dns is not None and settings.dns is not None and text is None
    store = scoring_store(settings, warn)
    added = AddedEntries(store.lists)
    checks = site_checks(settings, use_dns=use_dns, added=added)
    checks.orders.refresh()
    for fault in checks.orders.faults():
        warn(fault)
    if user:
        from milter.admin.correspondents import stored_correspondents

        try:
            checks = checks._replace(people=stored_correspondents(settings, store) or checks.people)
        except PostsiftError as error:
            warn(f"going on without replies and correspondents: {error}")
    scorer = Scorer.open(model or settings.model, store, site_config(settings))
    pipeline = Pipeline(checks, scorer, Policy(settings))
    given = Envelope(
        "check",
        str(parse_ip(client or "") or ""),
        (sender or "").strip("<>"),
        [user] if user else (),
        helo or "",
        knows_sender=sender is not None,
        is_from_headers=True,
    )

    def describe(source: str, mail: Mail, envelope: Envelope, found: object) -> str:
        assert isinstance(found, LookedUp)
        verdict = pipeline.decide(mail, envelope, found, explain)
        if as_json:
            return _for_programs(source, verdict, explain)
        note = _what_is_lacking(envelope) if use_dns else _on_arrival(settings.own_name, mail)
        return _for_people(source, verdict, explain, note)

    def describe_offline(source: str, mail: Mail) -> str:
        return describe(source, mail, given, checks.lookups.look_up(mail.raw, mail, given))

    def describe_batch(batch: Batch) -> str:
        # Stage by stage, so that each finds its code and tables in the processor's caches.
        read = [(each.source, read_mail(each.raw)) for each in batch]
        return "\n".join(starmap(describe_offline, read))

    if text is not None:
        click.echo(describe_offline("--text", read_text(text)))
        return
    skipped = Skipped()
    messages = each_message(paths, skipped)
    results: Iterator[str]
    if use_dns:
        from milter.cli.check_dns import look_up_all  # asyncio is slow to import

        results = (describe(*each) for each in look_up_all(checks, messages, given))
    else:
        results = map_batches(describe_batch, messages)
    for lines in results:
        click.echo(lines)
    skipped.fail_if_any()


def _what_is_lacking(envelope: Envelope) -> str:
    if not public_ip(envelope.client):
        return "SPF is unchecked and DMARC cannot fail: no public client is known. Give --client."
    if not envelope.knows_sender:
        return "SPF is unchecked and DMARC cannot fail: no sender is known. Give --sender."
    return ""


def _on_arrival(name: str, mail: Mail) -> str:
    """A file may come from anywhere, so its header is shown, and not believed."""
    facts = " ".join(fact for fact, _ in recorded_findings(name, mail))
    return facts and f"found on arrival, and not counted here (try --dns, or `history`): {facts}"


def _for_programs(source: str, verdict: Verdict, explain: bool) -> str:
    line: dict[str, object] = {
        "source": source,
        "score": verdict.score,
        "probability": verdict.probability,
        "action": verdict.action.value,
    }
    if verdict.stamp:
        line["authentication_results"] = " ".join(verdict.stamp.value.split())
    if verdict.findings:
        line["findings"] = [{"name": fact, "detail": detail} for fact, detail in verdict.findings]
    if explain:
        line["reasons"] = [reason._asdict() for reason in verdict.reasons]
    return json.dumps(line)


def _for_people(source: str, verdict: Verdict, explain: bool, note: str) -> str:
    assert verdict.score is not None
    kind = "spam" if verdict.is_spam else "ham"
    lines = [f"{source}: {kind}, score {shown_score(verdict.score)}, {verdict.action.value}"]
    if verdict.stamp:
        lines += [
            f"  {clause}" for clause in verdict.stamp.value.split("\n\t(")[0].split(";\n\t")[1:]
        ]
    if verdict.findings and (verdict.stamp or explain):
        lines.append(f"  found: {', '.join(' '.join(each).rstrip() for each in verdict.findings)}")
    if note and (verdict.stamp or explain):
        lines.append(f"  {note}")
    if explain:
        width = max((len(reason.name) for reason in verdict.reasons), default=0)
        for name, points, detail in sorted(verdict.reasons, key=lambda reason: -reason.points):
            lines.append(f"{points:+9.2f}  {name:{width}}  {detail}".rstrip())
        lines.append(f"{verdict.score:9.2f}  in all; spam from {verdict.tag_at:.1f}")
    return "\n".join(map(printable, lines))
