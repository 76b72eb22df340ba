import email
import math
import re
from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.pipeline.headers import body_start, is_slow_to_rewrite, rewrite
from milter.pipeline.verdict import Stamp, shown_score
from spam_model.model.score import Reason
from tests.support.samples import FORGED, HAM, UNSCORED, verdict

TAGS = (
    b"X-Spam-Flag: YES\r\nX-Spam-Score: 7.2\r\nX-Spam-Level: *******\r\n"
    b"X-Spam-Status: Yes, score=7.2 required=5.0\r\n\ttests=TEXT=7.2\r\n"
)


def test_forged_headers_give_way_to_ours_and_the_rest_is_untouched():
    kept = b"X-Spam-Flagged: 1\r\nX-Spam-Report: theirs\r\n"
    assert rewrite(FORGED + kept + HAM + FORGED, verdict(7.24)) == TAGS + kept + HAM + FORGED


def test_unscored_mail_loses_forged_headers_and_gets_none():
    assert rewrite(FORGED + HAM, UNSCORED) == HAM


STAMP = Stamp("mx.example.test", "mx.example.test;\n\tdkim=none")


@pytest.mark.parametrize(
    "field",
    [
        b"Authentication-Results: mx.example.test; dkim=pass",
        b"authentication-results :\r\n MX.Example.Test. 1;\r\n\tdkim=pass",
        b'Authentication-Results: (a; (b)) "mx.example.test"; dkim=pass',
        b"Authentication-Results: mx.example.test/4ABC(x) dkim=pass",
        b"Authentication-Results: =?utf-8?q?mx=2Eexample.test?=; dkim=pass",
        b"Authentication-Results: (" + b"x " * 2000 + b") mx.example.test; dkim=pass",
        f"Authentication-Results: ({'€' * 750}) mx.example.test; dkim=pass".encode(),
        b"Authentication-Results:" + b" " * 4000 + b"mx.example.test; dkim=pass",
        b"Authentication-Results\0: mx.example.test; dkim=pass",
    ],
    ids=lambda field: field[:50],
)
def test_results_in_our_name_give_way_to_ours_and_others_stay(field):
    others = (
        b"Authentication-Results: a.mx.example.test; dkim=pass header.d=mx.example.test\r\n"
        b"ARC-Authentication-Results: i=1; mx.example.test; dkim=pass\r\n"
    )
    ours = b"Authentication-Results: mx.example.test;\r\n\tdkim=none\r\n"
    raw = others + field + b"\r\n" + HAM
    assert rewrite(raw, verdict(7.24, stamp=STAMP)) == ours + TAGS + others + HAM
    assert rewrite(raw, replace(UNSCORED, stamp=Stamp(STAMP.name))) == others + HAM
    assert rewrite(raw, UNSCORED) == raw


def test_ham_has_no_flag_and_no_stars():
    assert rewrite(HAM, verdict(-1.21)).startswith(
        b"X-Spam-Score: -1.3\r\nX-Spam-Level: \r\nX-Spam-Status: No, score=-1.3 required=5.0\r\n"
    )


@pytest.mark.parametrize(
    ("points", "shown"), [(4.96, "4.9"), (math.nextafter(5, 0), "4.9"), (5, "5.0"), (-0.0, "0.0")]
)
def test_the_score_is_rounded_down(points, shown):
    assert shown_score(points) == shown


def test_our_headers_take_the_line_ends_of_the_message():
    assert b"\r" not in rewrite((FORGED + HAM).replace(b"\r\n", b"\n"), verdict(7))


def test_an_mbox_line_stays_above_the_trace_and_our_headers():
    mbox, trace = b"From ann Mon May  4 10:00:00 2026\r\n", b"Received: x\r\n"
    assert rewrite(mbox + HAM, verdict(7.24), trace) == mbox + trace + TAGS + HAM


def test_several_mbox_lines_become_headers_for_a_next_hop_and_stay_for_spamc():
    mbox, trace = b"From a\r\n folded\r\n>From b\r\n", b"Received: x\r\n"
    as_headers = b"X-Mailbox-Line: From a\r\n folded\r\nX-Mailbox-Line: >From b\r\n"
    assert rewrite(mbox + HAM, verdict(7.24), trace) == as_headers + trace + TAGS + HAM
    assert rewrite(mbox + HAM, verdict(7.24)) == mbox + TAGS + HAM


def test_a_from_header_in_the_old_syntax_is_no_mbox_line():
    raw = b"From : Ann\r\n <ann@example.net>\r\n" + HAM
    assert rewrite(raw, verdict(7.24)) == TAGS + raw


@pytest.mark.parametrize(
    ("inbound", "left"),
    [
        (b"A: b\rX-Spam-Flag: NO\r\n", b"A: b X-Spam-Flag: NO\r\n"),
        (b"From a\rx-spam-score : -9\r\n", b"From a x-spam-score : -9\r\n"),
        (b"\rX-Spam-Flag: NO\r\n", b""),
        (b"A: b\r\n\r\rX-Spam-Flag: NO\r\n", b"A: b\r\n"),
        (b"X-Spam-Flag\0x: NO\r\nX-Spam-Level\r\n : *\r\nX-Spam-Score\r: 1\r\n", b""),
        (b"A: b\rc\r\r\nX-Spam-Flag is text\r\n", b"A: b\rc\r\r\nX-Spam-Flag is text\r\n"),
    ],
)
def test_what_a_lenient_mail_program_takes_for_our_header_does_not_stay_one(inbound, left):
    assert rewrite(inbound + HAM, UNSCORED) == left + HAM


@given(st.lists(st.sampled_from([b"X-Spam-Flag: NO", b"To: b", b"\r", b"\n", b"\r\n", b" "])))
def test_a_parser_that_ends_lines_at_a_bare_cr_sees_our_flag_alone(pieces):
    result = rewrite(b"".join(pieces) + b"\r\n" + HAM, verdict(7))
    assert email.message_from_bytes(result).get_all("X-Spam-Flag") == ["YES"]


def test_an_indented_first_line_cannot_continue_our_header():
    assert rewrite(b" No\r\n" + HAM, verdict(7.24)) == TAGS + b"\r\n No\r\n" + HAM


def test_the_subject_is_tagged_once_or_made_up():
    tagging = verdict(7, subject_tag="[SPAM]")
    once = rewrite(HAM, tagging)
    assert b"\r\nSubject: [SPAM] Minutes of\r\n the meeting\r\n" in once
    assert rewrite(once, tagging) == once
    assert b"\r\nSubject: [SPAM]\r\nTo: b\r\n" in rewrite(b"To: b\r\n\r\nHi\r\n", tagging)


def test_many_reasons_are_folded_and_stars_are_capped():
    reasons = [Reason(f"A_RATHER_LONG_NAME_{n}", n) for n in range(20)]
    lines = rewrite(HAM, replace(verdict(1000), reasons=reasons)).split(b"\r\n")
    assert b"X-Spam-Level: " + b"*" * 50 in lines
    assert lines[4].startswith(b"\ttests=A_RATHER_LONG_NAME_19=19.0,")
    assert max(map(len, lines[:8])) <= 78


LINES = [b"X-Spam-Flag: NO", b"x-spam-score\t: 1", b" folded", b"To: b", b"", b"From x", b"junk\0"]
LINES += [b"To: b\rX-Spam-Level: *", b"\rX-Spam-Level: *", b"X-Spam-Level"]


@given(st.lists(st.sampled_from(LINES)), st.sampled_from([b"\n", b"\r\n"]), st.booleans())
def test_any_message_ends_up_with_our_headers_alone_and_its_own_body(lines, newline, ended):
    raw = newline.join(lines) + newline * ended
    result = rewrite(raw, verdict(7))
    head = result[: body_start(result)]
    assert re.findall(rb"(?im)^x-spam-(?:flag|score)\s*: (\S+)", head) == [b"YES", b"7.0"]
    assert result.endswith(raw[body_start(raw) :])


@given(st.lists(st.sampled_from(LINES)), st.sampled_from([b"\n", b"\r\n"]), st.integers(1, 40))
def test_nothing_depends_on_where_a_window_ends(lines, newline, window):
    raw = newline.join(lines)
    whole = body_start(raw), rewrite(raw, verdict(7))
    with patch("milter.pipeline.headers.WINDOW_BYTES", window):
        assert (body_start(raw), rewrite(raw, verdict(7))) == whole


def test_only_long_headers_are_slow_to_rewrite():
    assert is_slow_to_rewrite(FORGED * 5000 + HAM)
    assert not is_slow_to_rewrite(HAM + FORGED * 5000)
