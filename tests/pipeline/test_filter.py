import asyncio
import os
import signal
import time

import pytest

from milter.config.settings import Settings
from milter.frontends.limits import SMALL_MESSAGE_BYTES, ByteBudget, Connections
from milter.pipeline import filter as filter_module
from milter.pipeline import reading_process
from milter.pipeline.checking import Checks, LookedUp, Lookups
from milter.pipeline.envelope import Envelope
from milter.pipeline.filter import MAX_ON_LOOP_BYTES, Filter
from milter.pipeline.policy import Policy
from milter.pipeline.reading_process import ReadingProcess
from milter.pipeline.stages import Pipeline
from milter.pipeline.verdict import Stamp
from spam_model.findings import Fact, Finding
from spam_model.reading import Reading, read_mail
from tests.support import documents
from tests.support.samples import HAM, FixedScorer

LARGE = HAM + b"x" * MAX_ON_LOOP_BYTES
NO_CHECKS = Checks()
both_sizes = pytest.mark.parametrize("raw", [HAM, LARGE], ids=len)


@pytest.fixture(autouse=True)
def alarm_handler_put_back():
    handler = signal.getsignal(signal.SIGALRM)
    yield
    signal.signal(signal.SIGALRM, handler)


def judge_all(scorer, messages, seconds=60, checks=NO_CHECKS, **envelope):
    async def run():
        reader = ReadingProcess()
        judge = Filter(Pipeline(checks, scorer, Policy(Settings())), reader, seconds).judge
        try:
            return await asyncio.gather(*(judge(m, Envelope("smtp", **envelope)) for m in messages))
        finally:
            reader.stop()

    return asyncio.run(run())


def judge(scorer, raw, **more):
    return judge_all(scorer, [raw], **more)[0]


@both_sizes
def test_a_message_is_scored(raw):
    assert judge(FixedScorer(6), raw).score == 6


@both_sizes
def test_outgoing_mail_is_scored_and_accepted(raw):
    verdict = judge(FixedScorer(6), raw, outgoing=True)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", 6, "outgoing")


@both_sizes
def test_a_failure_passes_the_message_and_is_logged(raw, caplog):
    verdict = judge(FixedScorer("no number"), raw)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "scoring-failed")
    assert "TypeError" in caplog.text


@both_sizes
def test_the_deadline_passes_the_message(raw):
    class Stuck(FixedScorer):
        def score_mail(self, *_):
            time.sleep(60)

    verdict = judge(Stuck(6), raw, seconds=0.05)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "deadline")


class Finds(Lookups):
    """Finds SPF_PASS, after waiting for what `wait(mail)` gives, if that is anything."""

    blank_stamp = Stamp("mx.example.test")

    def __init__(self, wait=lambda _: None):
        self.wait = wait

    def look_up(self, raw, mail, envelope):
        found = LookedUp((Finding(Fact.SPF_PASS),), Stamp("mx.example.test", "checked"))

        async def later(awaited):
            await awaited
            return found

        return later(awaited) if (awaited := self.wait(mail)) else found


@both_sizes
def test_a_matcher_sees_what_a_look_up_has_waited_for(raw):
    def match(_mail, _envelope, found):
        return (Finding(Fact.LOCAL_FORGED, " ".join(fact for fact, _ in found)),)

    verdict = judge(FixedScorer(6), raw, checks=Checks(Finds(lambda _: asyncio.sleep(0)), [match]))
    assert (verdict.cause, verdict.findings[-1].detail) == ("forged", "SPF_PASS")
    assert verdict.stamp.value == "checked"


def test_a_message_that_waits_for_a_check_holds_up_no_other():
    second_is_checked = asyncio.Event()

    def wait(mail):
        return second_is_checked.set() if mail.text.endswith("second") else second_is_checked.wait()

    verdicts = judge_all(FixedScorer(6), [HAM, HAM + b"second"], checks=Checks(Finds(wait)))
    assert [verdict.score for verdict in verdicts] == [6, 6]


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize(
    ("fault", "cause"), [(lambda: 1 / 0, "scoring-failed"), (lambda: time.sleep(60), "deadline")]
)
def test_a_check_that_fails_or_never_ends_passes_the_message(waits, fault, cause):
    checks = Checks(Finds(lambda _: waits and asyncio.sleep(0)), [lambda *_: fault()])
    verdict = judge(FixedScorer(20), HAM, checks=checks, seconds=0.2)
    assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, cause)
    assert verdict.stamp == Finds.blank_stamp  # so forged results are removed all the same


def test_a_message_with_nothing_to_wait_for_costs_no_turn_of_the_loop(monkeypatch):
    async def run():
        pipeline = Pipeline(Checks(Finds()), FixedScorer(6), Policy(Settings()))
        return Filter(pipeline, ReadingProcess(), 60).judge(HAM, Envelope("smtp")).done()

    monkeypatch.setattr(filter_module, "MAX_ON_LOOP_SECONDS", 60)
    assert asyncio.run(run())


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
        return Reading(raw)

    class Watching(FixedScorer):
        def score_mail(self, mail, *more):
            seen.append((mail.subject, mail.limits - {"size"}))
            return super().score_mail(mail, *more)

    monkeypatch.setattr(reading_process, "Reading", read)
    monkeypatch.setattr(filter_module, "read_unopened", lambda raw: read(raw).mail())
    verdicts = judge_all(Watching(6), [raw + b"poison", LARGE])
    assert [verdict.score for verdict in verdicts] == [6, 6]
    assert seen == [(read_mail(HAM).subject, limits), (read_mail(HAM).subject, set())]


def test_a_reading_process_that_is_kept_waiting_holds_nothing_against_the_message(monkeypatch):
    def read(raw):
        return time.sleep(60) if raw.endswith(b"stalled") else Reading(raw)

    monkeypatch.setattr(reading_process, "Reading", read)
    verdicts = judge_all(FixedScorer(6), [LARGE + b"stalled", LARGE], seconds=2)
    assert [verdict.cause for verdict in verdicts] == ["deadline", "score"]


@pytest.mark.parametrize(
    "fault",
    [None, spin, lambda: bytes(1 << 30), lambda: time.sleep(60), lambda: 1 / 0],
    ids=["none", "time", "memory", "stalled", "bug"],
)
def test_a_small_messages_files_are_opened_and_a_fault_there_costs_only_them(monkeypatch, fault):
    seen = []

    class Watching(FixedScorer):
        def score_mail(self, mail, *more):
            seen.append((documents.NOTE in mail.text, "lottery" in mail.text, mail.limits))
            return super().score_mail(mail, *more)

    if fault:
        monkeypatch.setattr(Reading, "opened", lambda _: fault())
    raw = documents.carrying(documents.pdf(documents.SCAM))
    verdicts = judge_all(Watching(6), [raw, LARGE], seconds=4 if fault else 60)
    assert [verdict.score for verdict in verdicts] == [6, 6]
    assert (seen[0], seen[1][:2]) == ((True, not fault, set()), (False, False))


def test_outgoing_mail_waits_only_briefly_for_the_reading_process_and_stays_outgoing(monkeypatch):
    monkeypatch.setattr(reading_process, "Reading", lambda raw: time.sleep(3600))
    monkeypatch.setattr(filter_module, "MAX_OUTGOING_SECONDS", 0.05)
    stalled = judge_all(FixedScorer(6), [LARGE, LARGE], seconds=3600, outgoing=True)
    for verdict in (*stalled, judge(FixedScorer("no number"), HAM, outgoing=True)):
        assert (verdict.action, verdict.score, verdict.cause) == ("accept", None, "outgoing")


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


@pytest.mark.parametrize("scorer", [FixedScorer(-20), FixedScorer(None)], ids=["wanted", "failed"])
def test_a_flood_of_forged_headers_is_tagged_unless_it_is_outgoing(scorer):
    found = judge(scorer, HAM, has_header_flood=True)
    assert (found.action, found.cause, found.score) == ("tag", "header-flood", 6)
    assert judge(scorer, HAM, has_header_flood=True, outgoing=True).action == "accept"


def test_a_flood_of_forged_headers_leaves_a_higher_score():
    assert judge(FixedScorer(30), HAM, has_header_flood=True).score == 30
