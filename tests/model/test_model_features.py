"""A model file holds weights by bucket, so its format must tie down what each bucket means.

`features-format-N.json` is `describe()` as it was when format N was made. If a test here fails,
stored models would score wrongly with no error. Add at the end instead. Or add a step to
spam_model.model.file that keeps old models' scores, and store the new format's two files here.
"""

import json
from dataclasses import replace
from itertools import product
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest

from spam_model.features import extraction, structure, tokens
from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import BLOCKS, EVIDENCE_BUCKETS, RANGES, extract
from spam_model.model.file import FORMAT, load_model
from spam_model.reading.mail import Mail
from tests.model.test_model_file import stored

# They are made by hand, since a better reader needs no new format.
HEADERS = {
    "from": '"Prize Desk" <desk.42@mail.example.com>',
    "to": "Bob <bob@example.org>, ann@example.org",
    "cc": "eve@example.org",
    "reply-to": "claims@example.net",
    "message-id": "<1A.b-2@example.com>",
    "date": "Fri, 01 Jan 2027 10:00:00 +0100 (CET)",
    "list-id": "Prizes <prizes.example.com>",
    "x-priority": "1 (Highest)",
    "precedence": "bulk",
    "x-mailer": "Mass Mailer 2.0",
    "references": "<0@example.com>",
    "received": "from somewhere",
}
MAILS = [
    Mail(
        subject="CLAIM your $1,000 prize!",
        text="Dear 12, İstanbul's Straße £5? Привет 本公司 🎁 https://a.example/x\n-- \nBob",
        headers={name: [value] for name, value in HEADERS.items()},
        author_name="Prize Desk",
        author="desk.42@mail.example.com",
        links=["https://www.example.com/1", "http://192.0.2.1/", "https://shop.example.co.uk/"],
        images=["https://www.example.com/logo.png"],
        attachments=[("a.pdf", "application/pdf"), ("b", "x-made/up")],
        tags={"a", "table", "x-made-up"},
    ),
    Mail(text=" ".join(map("".join, product("abcdefghijkl", repeat=3)))),
]


def checksums(features):
    """Of the buckets and values in each block. Evidence is tied down by its names."""
    indices, values = features.vector()
    rounded = np.round(values * 1e4).astype("<i4")
    inside = {name: (indices >= r.start) & (indices < r.stop) for name, r in RANGES.items()}
    return {
        name: crc32(indices[own].astype("<u4").tobytes() + rounded[own].tobytes())
        for name, own in inside.items()
        if name != "evidence"
    }


def describe():
    features = [extract(mail) for mail in MAILS]
    features.append(replace(features[0], structure_in_style=True))  # as format 1 still needs them
    return {
        "blocks": [list(block) for block in extraction.BLOCKS],
        "evidence": sorted(EVIDENCE, key=EVIDENCE_BUCKETS.get),
        "structure": list(structure.LABELS),
        "checksums": list(map(checksums, features)),
    }


def differences():
    recorded = json.loads(Path(__file__).with_name(f"features-format-{FORMAT}.json").read_text())
    now = describe()
    for growing in ("evidence", "structure"):
        del now[growing][len(recorded[growing]) :]
    return {part for part in recorded if now[part] != recorded[part]}


def test_the_features_are_those_that_the_format_was_made_with():
    assert not differences()


def test_what_is_added_at_the_end_stays_within_its_block():
    bits = {block.name: block.bits for block in BLOCKS}
    assert max(EVIDENCE_BUCKETS.values()) < 1 << bits["evidence"]
    assert len(structure.LABELS) <= 1 << bits["structure"]


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_each_format_has_a_stored_file_that_opens(tmp_path, number):
    assert load_model(stored(number, tmp_path)).info["format"] == number


@pytest.mark.parametrize(
    ("module", "name", "value", "expected"),
    [
        (structure, "LABELS", (*structure.LABELS, "html:later"), set()),
        (structure, "LABELS", ("html:first", *structure.LABELS), {"structure"}),
        (extraction, "BLOCKS", (*BLOCKS, BLOCKS[-1]), {"blocks"}),
        (extraction, "MAX_WORDS", 999, {"checksums"}),
        (tokens, "_PAIR_MIX", np.uint32(3), {"checksums"}),
    ],
)
def test_only_an_addition_at_the_end_goes_unnoticed(monkeypatch, module, name, value, expected):
    monkeypatch.setattr(module, name, value)
    assert differences() == expected
