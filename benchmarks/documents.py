"""What it costs to read each kind of attached file.

    python -m benchmarks.documents

Times are by the clock, for the whole message. Memory is the peak of the child that opens the file,
which shares the libraries with the document process.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import patch

import psutil

from spam_model.reading import read_mail
from spam_model.reading.documents import opening
from spam_model.reading.documents.process import DOCUMENT_PROCESS, Answer
from tests.support import documents as made

REPEATS = 9
PAGE = made.MINUTES * 12


def typical() -> Iterator[tuple[str, bytes]]:
    for suffix, make in made.MAKERS.items():
        yield f"{suffix}, a page of text", made.carrying(make(PAGE, made.LINK))
    yield "pdf, 100 pages of text", made.carrying(made.pdf(PAGE * 104))
    yield "pdf, a scanned page", made.carrying(made.scan())
    yield "winmail.dat, a page of RTF", made.carrying(made.tnef(rich=made.rtf(PAGE)))
    yield "signed, a page of text", made.signed_message(made.text_part(PAGE))
    yield "zip, a DMARC report", made.carrying(made.zipped({"report.xml": "<feedback/>"}))
    yield "png, a QR code", made.carrying(made.saved(made.code(made.LINK)))
    yield "jpeg, 12 megapixels", made.carrying(made.photo(4000, 3000))


def hostile() -> Iterator[tuple[str, bytes]]:
    for name, make in made.BOMBS.items():
        yield name, made.carrying(make())
    bomb = made.BOMBS["pdf of endless shapes"]()
    parts = [made.part(bomb + b" " * number, "a.pdf") for number in range(50)]
    yield "50 pdfs of endless shapes", made.HEADERS + made.multipart(*parts)


def milliseconds(raw: bytes) -> float:
    opening._plain_pictures.clear()  # or a picture would be searched only the first time
    began = time.perf_counter()
    read_mail(raw)
    return 1000 * (time.perf_counter() - began)


def row(name: str, raw: bytes, repeats: int) -> str:
    answers: list[Answer] = []
    open_file: Callable[..., Any] = DOCUMENT_PROCESS.open

    def watched(*arguments: object) -> Answer:
        answers.append(open_file(*arguments))
        return answers[-1]

    DOCUMENT_PROCESS.stop()
    with patch.object(DOCUMENT_PROCESS, "open", watched):
        first = milliseconds(raw)
        later = statistics.median(milliseconds(raw) for _ in range(repeats))
    peak = max(answer.memory_bytes for answer in answers) / 1e6
    return f"| {name} | {len(raw) / 1000:,.0f} | {first:,.0f} | {later:,.0f} | {peak:.0f} |"


def main() -> None:
    print("| file | message, KB | first, ms | later, ms | memory, MB |\n|---|---|---|---|---|")
    for name, raw in typical():
        print(row(name, raw, REPEATS), flush=True)
    for name, raw in hostile():
        print(row(name, raw, 3), flush=True)
    for _, raw in typical():
        read_mail(raw)
    (process,) = psutil.Process().children()
    print(f"\nThe document process, with every library: {process.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
