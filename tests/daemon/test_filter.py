import asyncio
import os
import signal
import time

import pytest

from milter import filter as filter_module
from milter import reading_process
from milter.filter import MAX_ON_LOOP_BYTES, Filter
from milter.limits import SMALL_MESSAGE_BYTES, ByteBudget, Connections
from milter.policy import Policy
from milter.reading_process import ReadingProcess
from milter.settings import Settings
from milter.verdict import Envelope
from spam_model.reading import read_mail
from tests.daemon.samples import HAM, FixedScorer

LARGE = HAM + b"x" * MAX_ON_LOOP_BYTES
both_sizes = pytest.mark.parametrize("raw", [HAM, LARGE], ids=len)


def judge_all(scorer, messages, seconds=60, **envelope):
    async def run():
        reader = ReadingProcess()
        judge = Filter(scorer, Policy(Settings()), reader, seconds).judge
        try:
            return await asyncio.gather(*(judge(m, Envelope("smtp", **envelope)) for m in messages))
        finally:
            reader.stop()

    handler = signal.getsignal(signal.SIGALRM)
    try:
        return asyncio.run(run())
    finally:
        signal.signal(signal.SIGALRM, handler)


def judge(scorer, raw, **more):
    return judge_all(scorer, [raw], **more)[0]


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
    class Stuck:
        def score_mail(self, *_):
            time.sleep(60)

    verdict = judge(Stuck(), raw, seconds=0.05)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "deadline")


def spin():
    while True:
        pass


@pytest.mark.parametrize("raw", [HAM, LARGE], ids=len)
@pytest.mark.parametrize(
    ("fault", "limits"),
    [
        (spin, {"cost"}),
        # In one block, since the heap that the child inherits may have much free room.
        (lambda: bytes(1 << 30), {"cost"}),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), set()),
        (lambda: 1 / 0, set()),
    ],
    ids=["time", "memory", "killed", "bug"],
)
def test_a_message_that_breaks_the_reader_is_still_scored(monkeypatch, raw, fault, limits):
    worker, seen = os.getpid(), []

    def read(raw):
        if raw.endswith(b"poison"):
            spin() if os.getpid() == worker else fault()
        return read_mail(raw)

    class Watching(FixedScorer):
        def score_mail(self, mail, *more):
            seen.append((mail.subject, mail.limits - {"size"}))
            return super().score_mail(mail, *more)

    monkeypatch.setattr(reading_process, "read_mail", read)
    monkeypatch.setattr(filter_module, "read_mail", read)
    verdicts = judge_all(Watching(6), [raw + b"poison", LARGE])
    assert [verdict.score for verdict in verdicts] == [6, 6]
    assert seen == [(read_mail(HAM).subject, limits), (read_mail(HAM).subject, set())]


def test_a_reading_process_that_is_kept_waiting_holds_nothing_against_the_message(monkeypatch):
    def read(raw):
        return time.sleep(60) if raw.endswith(b"stalled") else read_mail(raw)

    monkeypatch.setattr(reading_process, "read_mail", read)
    verdicts = judge_all(FixedScorer(6), [LARGE + b"stalled", LARGE], seconds=2)
    assert [verdict.cause for verdict in verdicts] == ["deadline", "score"]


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
