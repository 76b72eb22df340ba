"""The speed benchmark's rows on the daemon: CPU a message, throughput, delay and memory."""

import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from benchmarks import conversations
from benchmarks.bench import MAIN_SPLIT, NEWSLETTERS, Bench, in_turns
from benchmarks.conversations import Conversation, Milter
from benchmarks.load import play, play_at_rate
from benchmarks.peers import listening, rspamd_symbols
from benchmarks.processes import Command, Tree
from benchmarks.servers import SETTLE_SECONDS, Server, postsift
from benchmarks.signed_mail import LIST_ZONES, ensure_verified, signed_anew
from benchmarks.table import Row, milliseconds, times
from starter.corpora import SPLITS
from tests.support.daemon import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.unbound import Unbound

WARM_UP_MESSAGES = 20
SPAMASSASSIN_ONE_IN = 8  # it is too slow for the whole sample
FULL_LOAD_CONNECTIONS = 8
KEPT_OPEN_MESSAGES = 50
KEPT_OPEN_PASSES = 5
RSPAMD_PASSES = {"R_SPF_ALLOW", "R_DKIM_ALLOW", "DMARC_POLICY_ALLOW"}


def _started(stack: ExitStack, front_end: str, model: Path | None, *flags: object) -> Server:
    chosen = ("--model", model) if model else ()
    return stack.enter_context(postsift(front_end, *chosen, *flags))[0]


def _empty_milter(stack: ExitStack) -> Server:
    command: Command = [sys.executable, "-m", "benchmarks.empty_milter", str(port := free_port())]
    return Server(port, Tree(stack.enter_context(listening(command, port))), Milter(port))


def _warmed(server: Server, mail: Sequence[Any]) -> list[Conversation]:
    prepared = server.prepare(mail)
    server.spend(prepared[:WARM_UP_MESSAGES])
    return prepared


def _cpu_race(
    mail: Sequence[Any], name: str, peer: Server, ours: dict[str, Server]
) -> Iterator[Row]:
    """`mail` is what the servers' `conversation` takes."""

    first_turns: dict[int, float] = {}  # in later ones, the mail is known to a filter's caches

    def cpu_a_message(server: Server, prepared: list[Conversation]) -> float:
        cost = server.spend(prepared)[1] / len(prepared)
        first_turns.setdefault(server.port, cost)
        return cost

    racers = [peer, *ours.values()]
    theirs, *costs = in_turns([partial(cpu_a_message, s, _warmed(s, mail)) for s in racers])
    for (what, server), cost in zip(ours.items(), costs, strict=True):
        against = f"{name} {milliseconds(theirs)}"
        at_first = first_turns[peer.port] / first_turns[server.port]
        ratio = f"{times(theirs / cost, 'fast')} (first turn {at_first:.1f}×)"
        yield Row(what, f"{milliseconds(cost)} CPU", against, ratio)


def milter(corpus: str, bench: Bench) -> Iterator[Row]:
    """The filters meet a corpus that has no training half as trained on the main split."""
    split = corpus if corpus in SPLITS else MAIN_SPLIT
    models = {"trained": bench.model(split), "starter": None}
    if corpus == MAIN_SPLIT:
        models["`--arch bilstm`"] = bench.model(split, "bilstm")
    with ExitStack() as stack:
        ours = {
            f"milter, `{corpus}`, {name}": _started(stack, "milter", path)
            for name, path in models.items()
        }
        if corpus == MAIN_SPLIT:
            ours["an empty milter"] = _empty_milter(stack)
        yield from _cpu_race(bench.mail(corpus), "rspamd", bench.rspamd(split), ours)


def signed(bench: Bench) -> Iterator[Row]:
    """Both filters check SPF, DKIM and DMARC and ask two lists, through one Unbound."""
    arrivals, records = signed_anew(bench.mail(NEWSLETTERS))
    (config := bench.work / "lists.toml").write_text('dns_lists = "recommended"')

    def from_senders(server: Server) -> Server:
        speak = server.conversation
        assert isinstance(speak, Milter)
        return server._replace(
            conversation=lambda each: speak(each.message, sender=each.sender, client=each.client)
        )

    with ExitStack() as stack:
        dns = stack.enter_context(Unbound(bench.work, records))
        peer = stack.enter_context(bench.verifying_rspamd(dns.address))
        for message, sender, helo, client, *_ in arrivals[:WARM_UP_MESSAGES]:
            if not rspamd_symbols(message, client, helo, sender) >= RSPAMD_PASSES:
                raise click.ClickException("rspamd did not verify a message")
        if not all(any(name.endswith(zone) for name, _ in dns.queries()) for zone in LIST_ZONES):
            raise click.ClickException("rspamd did not ask both lists")
        flags = "--model", bench.model(), "--dns", dns.address, "--config", config
        server, daemon = stack.enter_context(postsift("milter", *flags))
        ours = {"milter, signed newsletters, sender checks and two lists": from_senders(server)}
        yield from _cpu_race(arrivals, "rspamd", from_senders(peer), ours)
        ensure_verified(daemon)


def proxy(bench: Bench) -> Iterator[Row]:
    ways = {
        "SMTP proxy, a new connection a message": (),
        "SMTP proxy, a new one to the next hop too": ("--relay-identity", "proxy"),
    }
    with ExitStack() as stack:
        ours = {
            what: _started(stack, "proxy", bench.model(), *flags) for what, flags in ways.items()
        }
        yield from _cpu_race(bench.mail(), "rspamd", bench.rspamd(), ours)


def spamd(bench: Bench) -> Iterator[Row]:
    with ExitStack() as stack:
        peer = stack.enter_context(bench.spamassassin())
        ours = {"spamd protocol": _started(stack, "spamd", bench.model())}
        yield from _cpu_race(bench.mail()[::SPAMASSASSIN_ONE_IN], "SpamAssassin", peer, ours)


def postfix(bench: Bench) -> Iterator[Row]:
    """From the first connection to the last delivery into a Maildir."""
    prepared = [conversations.smtp(raw) for raw in bench.mail()]

    def per_second(port: int) -> float:
        began = time.perf_counter()
        play(port, prepared, FULL_LOAD_CONNECTIONS)
        new = mta.root / "mail" / "bob" / "new"
        wait_until(lambda: new.exists() and len(list(new.iterdir())) >= len(prepared))
        seconds = time.perf_counter() - began
        delivered = mta.wait_for(len(prepared))
        if port != mta.port and not all(b"\nX-Spam-Score:" in raw for raw in delivered):
            raise click.ClickException("Postfix delivered a message that the milter had not seen")
        return len(prepared) / seconds

    with ExitStack() as stack:
        milters = {
            "the milter": _started(stack, "milter", bench.model()),
            "an empty milter": _empty_milter(stack),
        }
        ports = {free_port(): server.port for server in milters.values()}
        master = "\n".join(
            f"127.0.0.1:{port} inet n - n - - smtpd -o smtpd_milters=inet:127.0.0.1:{its}"
            for port, its in ports.items()
        )
        mta = stack.enter_context(Postfix(master=master))
        *rates, bare = in_turns([partial(per_second, port) for port in (*ports, mta.port)])
    for what, rate in zip(milters, rates, strict=True):
        figures = f"{rate:,.0f} a second", f"{bare:,.0f} with none", times(rate / bare, "fast")
        yield Row(f"Postfix with {what}", *figures)


def _kept_open(server: Server, mail: Sequence[bytes]) -> list[Conversation]:
    assert isinstance(server.conversation, Milter)
    starts = range(0, len(mail), KEPT_OPEN_MESSAGES)
    batches = (mail[start : start + KEPT_OPEN_MESSAGES] for start in starts)
    return [server.conversation.kept_open(batch) for batch in batches] * KEPT_OPEN_PASSES


def workers(bench: Bench) -> Iterator[Row]:
    mail = bench.mail()
    sender_shares = []

    def per_second(server: Server, prepared: list[Conversation]) -> float:
        before = time.process_time()
        seconds = play(server.port, prepared, FULL_LOAD_CONNECTIONS).seconds
        sender_shares.append((time.process_time() - before) / seconds)
        time.sleep(SETTLE_SECONDS)
        return KEPT_OPEN_PASSES * len(mail) / seconds

    with ExitStack() as stack:
        racers = [_started(stack, "milter", bench.model(), "--workers", count) for count in (1, 2)]
        one, two = in_turns([partial(per_second, s, _kept_open(s, mail)) for s in racers])
    what = f"two workers (the sender takes {max(sender_shares):.0%} of a core)"
    yield Row(what, f"{two:,.0f} a second", f"{one:,.0f} with one", times(two / one, "fast"))


def memory(bench: Bench) -> Iterator[Row]:
    """Each daemon runs alone, since a second would take its share of the libraries' pages."""
    mail = bench.mail()

    def megabytes(count: int) -> float:
        with ExitStack() as stack:
            server = _started(stack, "milter", bench.model(), "--workers", count)
            play(server.port, _kept_open(server, mail), FULL_LOAD_CONNECTIONS)
            time.sleep(SETTLE_SECONDS)
            return server.tree.pss_megabytes()

    one, two = megabytes(1), megabytes(2)
    peer = bench.rspamd()
    play(peer.port, peer.prepare(mail))
    theirs = peer.tree.pss_megabytes()
    against = f"rspamd and Redis {theirs:.0f} MB"
    yield Row("memory (PSS), one worker", f"{one:.0f} MB", against, times(one / theirs, "much"))
    yield Row("memory (PSS), a further worker", f"{two - one:.0f} MB", "", "")


def delay(bench: Bench) -> Iterator[Row]:
    """Messages arrive at random, each on a connection of its own."""

    def p99(server: Server, prepared: list[Conversation], rate: float) -> float:
        return statistics.quantiles(play_at_rate(server.port, prepared, rate).delays, n=100)[98]

    def half_load(server: Server) -> tuple[Server, list[Conversation], float]:
        prepared = _warmed(server, bench.mail())
        seconds = play(server.port, prepared, FULL_LOAD_CONNECTIONS).seconds
        return server, prepared, len(prepared) / seconds / 2

    with ExitStack() as stack:
        *peer, peer_rate = half_load(bench.rspamd())
        *ours, our_rate = half_load(_started(stack, "milter", bench.model()))
        rates = {"each at half of its own full load": our_rate, "both at rspamd's": peer_rate}
        turns = [partial(p99, *ours, rate) for rate in rates.values()]
        theirs, *delays = in_turns([partial(p99, *peer, peer_rate), *turns])
    against = f"rspamd {milliseconds(theirs)} at {peer_rate:,.0f}"
    for (what, rate), seconds in zip(rates.items(), delays, strict=True):
        shown = f"{milliseconds(seconds)} at {rate:,.0f} a second"
        yield Row(f"p99 delay, {what}", shown, against, times(seconds / theirs, "long"))
