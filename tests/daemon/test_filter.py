import asyncio
import signal
import threading

import pytest

from milter.filter import MAX_ON_LOOP_BYTES, Filter
from milter.limits import SMALL_MESSAGE_BYTES, ByteBudget, Connections
from milter.policy import Policy
from milter.settings import Settings
from milter.verdict import Envelope
from tests.daemon.samples import HAM, FixedScorer

both_sizes = pytest.mark.parametrize("raw", [HAM, HAM + b"x" * MAX_ON_LOOP_BYTES], ids=len)


def judge(scorer, raw, seconds=60, **envelope):
    async def run():
        return await Filter(scorer, Policy(Settings()), seconds).judge(
            raw, Envelope("smtp", **envelope)
        )

    handler = signal.getsignal(signal.SIGALRM)
    try:
        return asyncio.run(run())
    finally:
        signal.signal(signal.SIGALRM, handler)


@both_sizes
def test_a_message_is_scored(raw):
    assert judge(FixedScorer(6), raw).score == 6


@both_sizes
def test_outgoing_mail_is_not_scored(raw):
    verdict = judge(FixedScorer(6), raw, outgoing=True)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "outgoing")


@both_sizes
def test_a_failure_passes_the_message_and_is_logged(raw, caplog):
    verdict = judge(FixedScorer("no number"), raw)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "scoring-failed")
    assert "TypeError" in caplog.text


@both_sizes
def test_the_deadline_passes_the_message(raw):
    released = threading.Event()

    class Stuck:
        def score_mail(self, *_):
            released.wait(60)

    verdict = judge(Stuck(), raw, seconds=0.05)
    released.set()
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "deadline")


def test_large_messages_leave_room_for_small_ones():
    budget = ByteBudget(16 * SMALL_MESSAGE_BYTES, 14 * SMALL_MESSAGE_BYTES)
    assert budget.take(14 * SMALL_MESSAGE_BYTES)
    assert not budget.take(1, taken=SMALL_MESSAGE_BYTES)
    assert [budget.take(SMALL_MESSAGE_BYTES) for _ in range(3)] == [True, True, False]


def test_a_released_connection_frees_its_place_and_its_clients():
    connections = Connections(limit=2, client_limit=1)
    assert [connections.admit(name) for name in "abc"] == [True, True, False]
    assert [connections.admit_client(name, "192.0.2.1") for name in "ab"] == [True, False]
    connections.release("a")
    assert connections.admit_client("b", "192.0.2.1")
    assert connections.admit("c")
