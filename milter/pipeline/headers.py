"""Our headers: which ones a verdict gives, and how they replace those that claim to be ours.

Everything else in the message stays byte for byte, so that DKIM signatures hold.
"""

import re
from itertools import count

from milter.pipeline.verdict import Action, Stamp, Verdict, shown_score
from spam_model.model.score import Reason

OUR_FIELDS = (b"x-spam-flag", b"x-spam-level", b"x-spam-score", b"x-spam-status")
TICKET_FIELD = b"X-Postsift-Id"
RELEASE_FIELD = b"X-Postsift-Released"
REMOVED_FIELDS = (*OUR_FIELDS, TICKET_FIELD, RELEASE_FIELD)
RESULTS_FIELD = b"Authentication-Results"
REDIRECTION_BYTES = 4096
MAX_HEADING_BYTES = 1000
"""An Authentication-Results header that has not given its name by then is taken to hide ours."""
MAX_STARS = 50
MAX_TESTS = 6
MIN_TEST_POINTS = 0.05
FOLD_COLUMN = 76
WINDOW_BYTES = 64 << 10
"""The most that one search covers, since other threads wait while it runs."""
FOLDED_VALUE = rb".*+(?:\n[ \t].*+|(?!))*+"


def field_pattern(*names: bytes) -> re.Pattern[bytes]:
    """Finds the name and the folded value of these headers, each with the line end before it."""
    # RFC 5322, 4.5 lets white space stand before the colon, and mail programs accept that.
    return re.compile(rb"\n((?i:%b))[ \t]*:(%b)" % (b"|".join(names), FOLDED_VALUE))


# Some mail programs end a field's name at a NUL, or look for its colon past a CR or a fold.
_NAME_END = rb"[ \t]*+(?![^:\0-\x1f])"
_FORGED_NAME = rb"(?i:%b)%b" % (b"|".join(REMOVED_FIELDS), _NAME_END)
_RESULTS_NAME = rb"(?i:%b)%b" % (RESULTS_FIELD, _NAME_END)
_RESULTS = re.compile(rb"\n\r*+%b[^:\n]*+(%b)" % (_RESULTS_NAME, FOLDED_VALUE))
_HEADING = re.compile(rb'[\s:]*+([^\s;/=("\\\0]*+)(=\?|.?)', re.S)
_FORGED = re.compile(rb"\n\r*+%b%b" % (_FORGED_NAME, FOLDED_VALUE))
CR_BEFORE_FORGED = re.compile(rb"\r(?=%b|%b)" % (_FORGED_NAME, _RESULTS_NAME))
"""A bare CR is no line end, but some mail programs take it for one, and see a header behind it."""
_SUBJECT = field_pattern(b"subject")
_EMPTY_LINE = re.compile(rb"\n\r?\n")
MBOX_LINE = re.compile(rb"^>*From (?![ \t]*:)", re.MULTILINE)
_MBOX_LINES = re.compile(rb"(?:%b%b\n|(?!))*+" % (MBOX_LINE.pattern, FOLDED_VALUE), re.MULTILINE)


def top_reasons(verdict: Verdict) -> list[Reason]:
    """The site's own rules, and then the reasons that moved the score most."""
    rules = verdict.rules
    notable = [r for r in verdict.reasons if abs(r.points) >= MIN_TEST_POINTS or r.name in rules]
    notable.sort(key=lambda reason: (reason.name not in rules, -abs(reason.points)))
    return notable[:MAX_TESTS]


def claims_name(value: bytes, name: str) -> bool:
    """Whether a reader could take this Authentication-Results value for that of `name`."""
    start, is_cut = value[:MAX_HEADING_BYTES].lower(), len(value) > MAX_HEADING_BYTES
    heading = _HEADING.match(start)
    assert heading is not None  # every part of the pattern is optional
    written, follower = heading.groups()
    if written.rstrip(b".") == name.encode() or follower == b"=?":  # which Sieve would decode
        return True
    if follower in (b"(", b'"', b"\\", b"\0"):  # a flood of these would be slow to parse
        return is_cut or name.encode() in start.translate(None, b'"\\\0')
    return is_cut and heading.end() == len(start)


def our_fields(verdict: Verdict) -> list[tuple[bytes, bytes]]:
    """As (name, value). A value opens with its space, and is folded with a bare LF."""
    fields = _spam_fields(verdict)
    if verdict.stamp and verdict.stamp.value:
        fields.insert(0, (RESULTS_FIELD, b" " + verdict.stamp.value.encode()))
    if verdict.ticket:
        fields.append((TICKET_FIELD, b" " + verdict.ticket.encode()))
    return fields


def _spam_fields(verdict: Verdict) -> list[tuple[bytes, bytes]]:
    if (points := verdict.incoming_score) is None:
        return []
    score, is_spam = shown_score(points), verdict.is_spam
    tests = ",".join([f"{r.name}={r.points:.1f}" for r in top_reasons(verdict)]) or "none"
    status = f" {'Yes' if is_spam else 'No'}, score={score} required={verdict.tag_at:.1f}"
    fields = [
        (b"X-Spam-Score", f" {score}".encode()),
        (b"X-Spam-Level", b" " + b"*" * min(int(points), MAX_STARS)),
        (b"X-Spam-Status", f"{status}\n\t{_fold(f'tests={tests}')}".encode("ascii", "replace")),
    ]
    return [(b"X-Spam-Flag", b" YES"), *fields] if is_spam else fields


def _fold(items: str) -> str:
    cut = items.rfind(",", 0, FOLD_COLUMN) + 1
    if len(items) <= FOLD_COLUMN or not cut:
        return items
    return f"{items[:cut]}\n\t{_fold(items[cut:])}"


def tagged_subject(subject: bytes, tag: str) -> bytes:
    """The value of Subject with the tag before it, once."""
    mark, rest = tag.encode(), subject.lstrip(b" \t")
    return subject if rest.startswith(mark) else b" %b %b" % (mark, rest)


def body_start(raw: bytes) -> int:
    """The offset of the empty line that ends the header block, or the length if there is none."""
    if raw.startswith((b"\n", b"\r\n")):
        return 0
    for start in range(0, len(raw), WINDOW_BYTES):
        if match := _EMPTY_LINE.search(raw, start, start + WINDOW_BYTES + 2):
            return match.start() + 1
    return len(raw)


def is_redirected(raw: bytes) -> bool:
    """Whether Dovecot's Sieve has sent it on, after it was filtered and delivered."""
    return b"\nX-Sieve-Redirected-From:" in _top_lines(raw)


def is_piped_on(raw: bytes) -> bool:
    """Whether it has a verdict, and Postfix has delivered it to a program such as procmail."""
    top = _top_lines(raw)
    return b"\nDelivered-To:" in top and b"\nX-Spam-Status:" in top


def _top_lines(raw: bytes) -> bytes:
    start = raw[:REDIRECTION_BYTES]
    return b"\n" + start[: body_start(start)]


def first_value(raw: bytes, name: bytes) -> str:
    """Unfolded, of a message that has not been read."""
    head = raw[:WINDOW_BYTES]
    found = field_pattern(name).search(b"\n" + head[: body_start(head)])
    return " ".join(found[2].decode(errors="replace").split()) if found else ""


def unjudged(raw: bytes, verdict: Verdict, trace: bytes = b"") -> bytes:
    """The message as it is kept: with what the checks found, and no verdict, ours or forged."""
    return rewrite(raw, Verdict(Action.ACCEPT, verdict.cause, stamp=verdict.stamp), trace)


def is_slow_to_rewrite(raw: bytes) -> bool:
    """Whether the header block is so long that `rewrite` belongs in a thread."""
    return len(raw) > WINDOW_BYTES and not _EMPTY_LINE.search(raw, 0, WINDOW_BYTES)


def rewrite(raw: bytes, verdict: Verdict, trace: bytes = b"") -> bytes:
    """The message with inbound copies of our headers removed, and `trace` and ours on top.

    `trace` is whole header lines with their line ends. Ours take the message's own line ends.
    """
    if verdict.keeps_headers:
        return trace + raw
    first_end = raw.find(b"\n")
    newline = b"\r\n" if first_end < 0 or raw[first_end - 1 : first_end] == b"\r" else b"\n"
    end = body_start(raw)
    # An mbox "From " line must stay first: below a header, it would end the header block.
    found = _MBOX_LINES.match(raw, 0, end)
    mbox_lines = _without_forged(found[0]) if found and found[0] else b""
    head = _without_forged(b"\n" + raw[len(mbox_lines) : end])
    if trace and mbox_lines.count(b"\n") > 1:
        # Postfix makes a header of one such line. At a second, or at a fold, some of its versions
        # end the header block, which would put ours into the body.
        mbox_lines = MBOX_LINE.sub(rb"X-Mailbox-Line: \g<0>", mbox_lines)
    if verdict.stamp:
        head = _without_results(head, verdict.stamp)
    fields = our_fields(verdict)
    if verdict.subject_tag:
        if subject := _SUBJECT.search(head):
            value = tagged_subject(subject[2], verdict.subject_tag)
            head = head[: subject.start(2)] + value + head[subject.end(2) :]
        else:
            fields.append((b"Subject", b" " + verdict.subject_tag.encode()))
    ours = trace + b"".join([b"%b:%b\n" % field for field in fields]).replace(b"\n", newline)
    if ours and head.startswith((b"\n ", b"\n\t")):
        # This line would continue our last header. Postfix, too, makes it the start of the body.
        ours += newline
    return b"".join((mbox_lines, ours, head[1:], memoryview(raw)[end:]))


def _without_results(head: bytes, stamp: Stamp) -> bytes:
    claims = count(1)

    def replacement(field: re.Match[bytes]) -> bytes:
        is_ours = claims_name(field[1], stamp.name)
        return b"" if is_ours and next(claims) > stamp.kept else field[0]

    return _RESULTS.sub(replacement, head)


def _without_forged(head: bytes) -> bytes:
    if len(head) <= WINDOW_BYTES:
        return CR_BEFORE_FORGED.sub(b" ", _FORGED.sub(b"", head))
    kept, reopened, start = [], b"", 0
    while start < len(head):
        end = head.find(b"\n", start + WINDOW_BYTES)
        end = len(head) if end < 0 else end
        between = _FORGED.split(reopened + head[start:end])
        kept.append(CR_BEFORE_FORGED.sub(b" ", b"".join(between)))
        # A forged field that ends one window may be folded into the next.
        reopened, start = b"" if between[-1] else b"\n%b:" % OUR_FIELDS[0], end
    return b"".join(kept)
