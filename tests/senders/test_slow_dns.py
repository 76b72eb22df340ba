"""Silent servers, a dead resolver, and the bounds on what DNS can cost."""

import asyncio

from milter.checks.dns import Unanswered, resolver
from milter.checks.dns.queries import MAX_QUERIES, RESERVED_QUERIES, Queries
from milter.checks.dns.resolver import Resolver
from milter.config.dns import resolvers
from milter.pipeline import filter as filter_module
from milter.pipeline.envelope import Envelope
from tests.support.daemon import wait_until
from tests.support.senders import BANK, RECORDS, facts, letter
from tests.support.signing import signed
from tests.support.unbound import Unbound

TRUE = signed(letter(), "bank.test")


def is_at_once(running, *arguments, **more):
    async def begin():
        future = running.begin(*arguments, **more)
        is_done = future.done()
        await future
        return is_done

    return running.run.run(begin())


def test_a_warm_cache_costs_no_query_and_no_turn_of_the_loop(site, unbound, monkeypatch):
    monkeypatch.setattr(filter_module, "MAX_ON_LOOP_SECONDS", 60)
    running = site()
    assert not is_at_once(running, TRUE, BANK)
    asked = len(unbound.queries())
    assert is_at_once(running, TRUE, BANK) and len(unbound.queries()) == asked


def test_the_envelopes_look_ups_start_before_the_message_is_there(site, unbound):
    async def anticipate():
        running.filter.anticipate(envelope)

    running, envelope = site(), Envelope("milter", BANK, "a@bank.test")
    asked = len(unbound.queries())
    running.run.run(anticipate())
    wait_until(lambda: ("bank.test", "TXT") in unbound.queries()[asked:])
    verdict = running.judge(letter(), BANK, head_start=envelope.head_start)
    assert "DMARC_PASS" in facts(verdict)
    assert unbound.queries()[asked:].count(("bank.test", "TXT")) == 1


def test_what_a_limit_kept_from_the_envelope_is_asked_for_the_from_domain(site, monkeypatch):
    async def run():
        for number in range(2):
            running.filter.anticipate(
                Envelope("milter", BANK, f"a@{number}.slow.test", [], "", "a.b")
            )
        running.filter.anticipate(envelope)
        return await running.filter.judge(letter(), envelope)

    monkeypatch.setattr(resolver, "MAX_OPEN_QUERIES", 2)
    running, envelope = site(), Envelope("milter", BANK, "a@bank.test", client_name="a.b")
    assert "DMARC_PASS" in facts(running.run.run(run()))


def test_a_thousand_messages_that_wait_delay_no_other(site, monkeypatch):
    async def run():
        waiting = [running.begin(letter(), sender=f"a@{n}.slow.test") for n in range(1000)]
        verdict = await running.begin(TRUE, BANK)
        assert not any(future.done() for future in waiting)
        for future in waiting:
            future.cancel()
        return verdict

    monkeypatch.setattr(filter_module, "MAX_ON_LOOP_SECONDS", 60)
    running = site("dns_seconds = 60")
    assert "DMARC_PASS" in facts(running.run.run(run()))


def test_silent_domains_do_not_make_the_resolver_count_as_down(site):
    running = site("dns_seconds = 0.2")
    for number in range(3):
        running.judge(letter(), sender=f"a@{number}.slow.test")
    running.run.run(running.checks.lookups.probe())
    assert not running.checks.lookups.condition().resolver_down


def test_mail_stops_waiting_for_a_dead_resolver_and_is_checked_once_it_is_back(
    site, tmp_path, monkeypatch
):
    def is_down():
        running.run.run(asyncio.sleep(0.05))
        return running.checks.lookups.condition().resolver_down

    monkeypatch.setattr(filter_module, "MAX_ON_LOOP_SECONDS", 60)
    monkeypatch.setattr(resolver, "PROBE_SECONDS", 0.3)
    with Unbound(tmp_path, silent=["test", "arpa", "2.0.192.in-addr.arpa"]) as dead:
        running = site("dns_seconds = 0.3", dead)
        verdict = running.judge(letter())
        assert (verdict.action, facts(verdict)) == ("accept", {"AUTH_NONE"})
        wait_until(is_down)
        assert is_at_once(running, letter("ann@careful.test"))
    with Unbound(tmp_path, RECORDS, port=dead.port):
        wait_until(lambda: not is_down())
        wait_until(lambda: running.judge(letter()).cause == "forged")


def with_resolver(unbound, work):
    async def run():
        own = Resolver(resolvers(unbound.address), 30)
        try:
            return await work(own)
        finally:
            await own.close()

    return asyncio.run(run())


class Garbling(asyncio.DatagramProtocol):
    """Answers for bank.test, but only after it has given a malformed record for any other."""

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, query, peer):
        question = query[12 : query.index(b"\0", 12) + 5]
        delay, text = (0.2, b"\2ok") if b"bank" in question else (0, b"\7no")
        answer = query[:2] + bytes.fromhex("8180 0001 0001 0000 0000") + question
        answer += bytes.fromhex("c00c 0010 0001 0000003c 0003") + text
        asyncio.get_running_loop().call_later(delay, self.transport.sendto, answer, peer)


def test_one_domains_malformed_answer_spoils_no_other_query():
    async def run():
        loop = asyncio.get_running_loop()
        server, _ = await loop.create_datagram_endpoint(Garbling, ("127.0.0.1", 0))
        own = Resolver(resolvers(f"127.0.0.1:{server.get_extra_info('sockname')[1]}"), 30)
        wanted, _ = own.ask(("TXT", "bank.test")), own.ask(("TXT", "evil.test"))
        answer = await wanted
        await own.close()
        return answer

    assert asyncio.run(run()).records == ("ok",)


def test_other_domains_cannot_spend_the_reserved_queries(unbound):
    async def work(own):
        def answered(ask, domain):
            count = 0
            for number in range(1000):
                try:
                    count += not ask("A", f"{number}.{domain}").exists
                except Unanswered:
                    continue
            return count

        queries = Queries(own)
        return await queries.settle(
            lambda: (answered(queries.ask, "a.test"), answered(queries.ask_reserved, "b.test"))
        )

    assert with_resolver(unbound, work) == (MAX_QUERIES - RESERVED_QUERIES, RESERVED_QUERIES)


def test_the_cache_is_bounded_and_keeps_what_is_in_use(unbound, monkeypatch):
    async def work(own):
        await own.ask(("TXT", "bank.test"))
        for number in range(100):
            assert not (await own.ask(("A", f"{number}.c.test"))).exists
            assert own.ask(("TXT", "bank.test")).records
        return [asyncio.isfuture(own.ask(("A", f"{number}.c.test"))) for number in (99, 0)]

    monkeypatch.setattr(resolver, "MAX_CACHE_BYTES", 20 * resolver.ENTRY_BYTES)
    assert with_resolver(unbound, work) == [False, True]
