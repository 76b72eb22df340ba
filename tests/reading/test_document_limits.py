"""Hostile and damaged files, and trouble with the process that opens them."""

import asyncio
import errno
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from milter.pipeline import reading_process
from milter.pipeline.reading_process import ReadingProcess
from spam_model.reading import Reading, read_mail, read_unopened
from spam_model.reading.documents import opening, pieces, sandbox, system_calls
from spam_model.reading.documents.formats import archive, pdf, picture, rtf, tnef, xml_text
from spam_model.reading.documents.pieces import Piece, Role, unpacked
from spam_model.reading.documents.process import DOCUMENT_PROCESS
from tests.support import documents as made
from tests.support.daemon import wait_until
from tests.support.documents import BOMBS, HEADERS, LINK, MAKERS, NOTE, SCAM, carrying

LIBRARIES = {
    "asn1crypto",
    "compressed_rtf",
    "olefile",
    "PIL",
    "pypdfium2",
    "striprtf",
    "xlrd",
    "zxingcpp",
}
SAMPLES = {
    **{suffix: make(SCAM, LINK) for suffix, make in MAKERS.items()},
    "tnef": made.tnef(rich=made.rtf(SCAM), files={"a.txt": b"words"}),
    "signed": made.signed(made.text_part(SCAM)),
    "png": made.saved(made.code(LINK)),
}
SCAM_PDF = carrying(SAMPLES["pdf"])


@pytest.fixture(autouse=True, scope="module")
def process_ended():
    yield
    DOCUMENT_PROCESS.stop()


def document_process():
    read_mail(SCAM_PDF)
    return psutil.Process(DOCUMENT_PROCESS._running[0].pid)


def read_as_the_daemon(raw):
    async def run():
        reader = ReadingProcess()
        try:
            return await reader.read(raw, 60)
        finally:
            reader.stop()

    return asyncio.run(run())


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 6)):
        at = rng.randrange(16, len(data))
        data[at : at + rng.choice([1, 1, 4])] = rng.choice([b"\xff" * 4, b"\0", rng.randbytes(1)])
    return bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_loses_neither_the_body_nor_the_next_file_and_is_no_evidence(name):
    parts = [made.text_part(NOTE), made.part(BOMBS[name](), "a"), made.part(made.docx(SCAM), "b")]
    mail = read_mail(HEADERS + made.multipart(*parts))
    assert mail.text.startswith(NOTE) and SCAM in mail.text
    assert not mail.limits and not mail.tricks


def test_many_files_share_one_allowance_of_cpu(monkeypatch):
    granted, open_file = [], DOCUMENT_PROCESS.open

    def watched(kind, data, cpu_seconds):
        granted.append(cpu_seconds)
        return open_file(kind, data, cpu_seconds)._replace(cpu_seconds=cpu_seconds)

    monkeypatch.setattr(DOCUMENT_PROCESS, "open", watched)
    read_mail(HEADERS + made.multipart(*(made.part(made.svg(str(n)), "a") for n in range(50))))
    assert sum(granted) == opening.MAX_MESSAGE_SECONDS


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_file_never_fails_the_message(kind, caplog):
    rng = random.Random(kind)
    for _ in range(20):
        mail = read_mail(carrying(damaged(SAMPLES[kind], rng)))
        assert mail.text.startswith(NOTE) and not mail.limits
    assert not caplog.records


def test_any_damage_to_winmail_leaves_what_can_be_read():
    rng, sample = random.Random(1), made.tnef("plain", "<p>html", files={"a.txt": b"words"})
    for _ in range(2000):
        assert all(piece.role == Role.ENTITY for piece in tnef.read(damaged(sample, rng)))


def test_pieces_that_are_cut_anywhere_give_the_whole_ones():
    sent = [
        Piece(Role.FILE, b"\0" * 9, "é.pdf"),
        Piece.of(Role.TEXT, ""),
        Piece.of(Role.LINK, LINK),
    ]
    packed = b"".join(piece.packed() for piece in sent)
    for end in range(len(packed)):
        got = list(unpacked(packed[:end]))
        assert got == sent[: len(got)] and len(got) < len(sent)
    assert list(unpacked(packed)) == sent


def spin(_):
    while True:
        pass


@pytest.mark.parametrize(
    "misdeed",
    [
        lambda _: os.kill(os.getpid(), signal.SIGKILL),
        spin,
        lambda _: time.sleep(3600),
        lambda _: bytes(2 * sandbox.MAX_MEMORY_BYTES),
        lambda _: socket.socket(),
        lambda path: Path(path).read_bytes(),
        lambda _: subprocess.run(["true"], check=True),
    ],
    ids=["crash", "time", "waiting", "memory", "socket", "file", "program"],
)
def test_the_sandbox_stops_a_reader_and_keeps_what_it_gave(misdeed, monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_CLOCK_SECONDS", 2)

    def read(_):
        yield Piece.of(Role.TEXT, "before")
        misdeed(__file__)
        yield Piece.of(Role.TEXT, "after")

    assert confined(read) == ["before"]


def confined(read):
    ours, theirs = os.pipe()
    pid = os.fork() or sandbox._read_confined(read, b"", 0.2, theirs)
    os.close(theirs)
    with os.fdopen(ours, "rb") as pipe:
        texts = [piece.text for piece in unpacked(pipe.read())]
    os.waitpid(pid, 0)
    return texts


@pytest.mark.parametrize(
    "misdeed",
    [
        lambda path: path.unlink(),
        lambda path: path.rename(path.with_name("other")),
        lambda path: path.chmod(0o666),
        lambda path: os.truncate(path, 0),
        lambda path: path.with_name("link").symlink_to(path),
        lambda path: path.stat(),
        lambda _: os.kill(os.getpid(), 0),
        lambda _: signal.setitimer(signal.ITIMER_PROF, 0),
        lambda _: signal.signal(signal.SIGPROF, signal.SIG_IGN),
    ],
    ids=["delete", "rename", "mode", "empty", "link", "look", "signal", "timer", "deafness"],
)
def test_a_reader_that_is_taken_over_reaches_nothing_of_its_user(misdeed, monkeypatch):
    if system_calls._PROGRAM is None:
        pytest.skip("there is no filter for this processor")

    def attempt():
        with tempfile.TemporaryDirectory() as name:
            (path := Path(name, "mail")).write_text("kept")
            for each in (name, path):
                os.chown(each, os.geteuid() or sandbox.NOBODY, -1)

            def read(_):
                try:
                    misdeed(path)
                    yield Piece.of(Role.TEXT, "done")
                except OSError as error:
                    yield Piece.of(Role.TEXT, errno.errorcode[error.errno])

            return confined(read)

    assert attempt() == ["EPERM"]
    monkeypatch.setattr(system_calls, "_prctl", lambda *_: -1)  # a kernel with no seccomp
    assert attempt() == ["done"]


def test_no_file_is_read_as_root():
    user = os.geteuid() or sandbox.NOBODY
    assert confined(lambda _: [Piece.of(Role.TEXT, str(os.geteuid()))]) == [str(user)]


def test_a_message_that_has_waited_long_for_its_turn_is_read_without_its_files(monkeypatch):
    now = [0]
    monkeypatch.setattr(reading_process, "time", SimpleNamespace(monotonic=lambda: now[0]))

    async def run():
        reader = ReadingProcess()
        try:
            async with reader._turn:
                waiting = asyncio.create_task(reader.read(SCAM_PDF, 60))
                await asyncio.sleep(0)
                now[0] = 61
            return await waiting, await reader.read(SCAM_PDF, 60)
        finally:
            reader.stop()

    assert asyncio.run(run()) == (read_unopened(SCAM_PDF), read_mail(SCAM_PDF))


def test_a_killed_document_process_is_replaced():
    process = document_process()
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert "lottery" in read_mail(SCAM_PDF).text


def test_a_stalled_document_process_costs_only_the_documents(caplog):
    document_process().suspend()
    DOCUMENT_PROCESS._running[1].settimeout(0.1)
    assert read_mail(SCAM_PDF) == read_unopened(SCAM_PDF)
    assert "were not read" in caplog.text
    assert "lottery" in read_mail(SCAM_PDF).text


def test_a_document_process_that_cannot_start_is_logged(monkeypatch, caplog):
    DOCUMENT_PROCESS.stop()
    monkeypatch.setattr(sys, "executable", "/nonexistent/python")
    assert read_mail(SCAM_PDF).text == NOTE
    assert "/nonexistent/python" in caplog.text


def test_a_broken_library_is_logged_and_the_other_kinds_are_read(monkeypatch, tmp_path, caplog):
    DOCUMENT_PROCESS.stop()
    (tmp_path / "pypdfium2.py").write_text("raise ImportError('no libpdfium')")
    monkeypatch.syspath_prepend(tmp_path)
    assert read_mail(SCAM_PDF).text == NOTE
    assert "lottery" in read_mail(carrying(SAMPLES["docx"])).text
    DOCUMENT_PROCESS.stop()
    assert "PDF files are not read: no libpdfium" in caplog.text


def text_of_document(number):
    return read_mail(carrying(made.docx(f"number {number}"), note="")).text


def test_threads_and_forks_each_get_their_own_answers():
    document_process()
    expected = [f"number {number}" for number in range(20)]
    with ProcessPoolExecutor(2, get_context("fork")) as forks, ThreadPoolExecutor(4) as threads:
        answers = [pool.map(text_of_document, range(20)) for pool in (forks, threads)]
        assert list(map(list, answers)) == [expected, expected]


def test_the_caller_imports_no_library_and_its_process_ends_with_it(tmp_path):
    parts = [made.part(content, "a") for content in SAMPLES.values()]
    (tmp_path / "a.eml").write_bytes(HEADERS + made.multipart(*parts))
    program = """if True:
        import os, sys
        from spam_model.reading import read_mail
        from spam_model.reading.documents.process import DOCUMENT_PROCESS

        assert "lottery" in read_mail(open(sys.argv[1], "rb").read()).text
        print(DOCUMENT_PROCESS._running[0].pid, *sys.modules, flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    command = [sys.executable, "-c", program, tmp_path / "a.eml"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        pid, *modules = caller.stdout.readline().decode().split()
        process = psutil.Process(int(pid))
    assert LIBRARIES.isdisjoint(modules)
    with suppress(psutil.NoSuchProcess):
        wait_until(lambda: process.status() == psutil.STATUS_ZOMBIE, "its end")


def test_the_daemons_reading_process_reads_the_same():
    raw = HEADERS + made.multipart(*(made.part(content, "a") for content in SAMPLES.values()))
    assert read_as_the_daemon(raw) == read_mail(raw) != read_unopened(raw)


@pytest.mark.parametrize("size", [pieces.MAX_FILE_BYTES - 9000, pieces.MAX_FILE_BYTES + 9000])
@pytest.mark.parametrize("wrapper", [None, "signed", "tnef", "zip"])
def test_an_honest_large_file_is_no_evidence(size, wrapper):
    size = size * 73 // 100 if wrapper == "signed" else size
    content = made.pdf(SCAM, picture=made.photo(64, 64) + bytes(size))
    if wrapper == "signed":
        content = made.signed(made.part(content, "a.pdf"))
    elif wrapper:
        content = (
            made.zipped({"a": content}) if wrapper == "zip" else made.tnef(files={"a": content})
        )
    mail = read_as_the_daemon(carrying(content))
    assert mail.text.startswith(NOTE) and not mail.limits


def test_the_stated_limits_are_the_real_ones():
    page = (Path(__file__).parents[2] / "docs/documents.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| [^|]+ \| ([\d,]+)( MiB)? \| [A-Z]", page, re.M)
    assert [int(figure.replace(",", "")) << 20 * bool(unit) for figure, unit in rows] == [
        pieces.MAX_FILE_BYTES,
        opening.MAX_OPENED_BYTES,
        opening.MAX_DOCUMENTS,
        opening.MAX_PICTURES,
        opening.MAX_DEPTH,
        pieces.MAX_DOCUMENT_CHARS,
        opening.MAX_ENCLOSED_CHARS,
        pieces.MAX_DOCUMENT_LINKS,
        pdf.MAX_PAGES,
        pdf.MAX_DRAWN_PAGES,
        picture.MAX_PIXELS,
        xml_text.MAX_XML_BYTES,
        rtf.MAX_RTF_CHARS,
        archive.MAX_NAMES,
        archive.MAX_MEMBERS,
        1000 * opening.MAX_FILE_SECONDS,
        1000 * opening.MAX_MESSAGE_SECONDS,
        sandbox.MAX_MEMORY_BYTES,
    ]


@pytest.mark.parametrize(
    ("content", "openings"),
    [(made.photo(90, 70), 1), (made.saved(made.code(LINK)), 2), (made.photo(90, 70)[:400], 2)],
    ids=["plain", "coded", "damaged"],
)
def test_only_a_picture_that_was_searched_in_vain_is_not_opened_again(
    monkeypatch, content, openings
):
    opened, open_file = [], DOCUMENT_PROCESS.open
    monkeypatch.setattr(opening, "_plain_pictures", set())
    monkeypatch.setattr(DOCUMENT_PROCESS, "open", lambda *a: opened.append(a) or open_file(*a))
    raw = carrying(content)
    assert read_mail(raw) == read_mail(raw)
    assert len(opened) == openings


def test_a_plain_picture_does_not_vouch_for_its_bytes_in_another_encoding(monkeypatch):
    monkeypatch.setattr(opening, "_plain_pictures", set())
    bitmap = made.saved(made.code(LINK).convert("1"), "BMP")
    start = int.from_bytes(bitmap[10:14], "little")
    # Left undecoded, the soft line breaks take the place of the pixels.
    source = bitmap[:start] + b"=\n" * len(bitmap) + bitmap[start:]
    head = b"Content-Type: image/bmp\nContent-Transfer-Encoding: %b\n\n"
    assert not read_mail(head % b"binary" + source).links
    assert opening._plain_pictures
    assert read_mail(head % b"quoted-printable" + source).links == [LINK]


def test_plain_pictures_are_remembered_within_a_bound(monkeypatch):
    monkeypatch.setattr(opening, "_plain_pictures", set())
    monkeypatch.setattr(opening, "REMEMBERED_PICTURES", 2)
    for width in range(60, 65):
        read_mail(carrying(made.photo(width, 60)))
        assert 0 < len(opening._plain_pictures) <= 2


@pytest.mark.parametrize("raw", [SCAM_PDF, carrying(made.tnef(plain=SCAM), "winmail.dat")])
def test_opening_the_files_leaves_the_first_reading_as_it_was(raw):
    reading = Reading(raw)
    unopened = reading.mail()
    assert reading.opened() == read_mail(raw) != unopened == read_unopened(raw)
