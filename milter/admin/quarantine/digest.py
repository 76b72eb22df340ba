"""The summary of kept mail, for the administrator or for a user.

It holds what no earlier one has listed for that reader, so a day that is missed loses nothing.
"""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from email.message import EmailMessage
from email.policy import SMTPUTF8
from email.utils import formatdate, make_msgid
from typing import NamedTuple

from milter.admin.ages import plural, some_of
from milter.admin.quarantine.kept import store_of
from milter.admin.quarantine.way_back import hand_over, way_back
from milter.config.settings import Settings
from milter.pipeline.envelope import new_id
from milter.pipeline.keeping import pass_header
from milter.pipeline.verdict import Cause, shown_score
from milter.records.printable import printable
from spam_model.addressing.addresses import mailbox_name
from spam_model.days import DAY_SECONDS
from spam_model.findings import Fact, unpack_findings
from spam_model.store.quarantine.messages import KeptMessage
from spam_model.store.rows import ADMINISTRATOR
from spam_model.store.search import Search

MAX_LISTED_MESSAGES = 1000
MAX_SUBJECT_CHARACTERS = 120
MAX_NAMED_RECIPIENTS = 3

_DOT_IN_A_HOST = re.compile(r"(?<=\w)[.\u3002\uff0e\uff61](?=[^\W\d]{2}|\d+\.\d+\.\d)|:(?=//)")


class Digest(NamedTuple):
    reader: str
    """A user's address, or ADMINISTRATOR."""
    messages: list[KeptMessage]
    """The least sure first."""


def gather(settings: Settings, for_users: bool, also_since: float | None) -> list[Digest]:
    """Mail since `also_since` is listed again. Users are not told of outgoing or blocked mail."""
    quarantine = store_of(settings).quarantine
    told, by_reader = quarantine.told(), defaultdict(list)
    for message in quarantine.walk(Search()):
        readers = {ADMINISTRATOR}
        if for_users:
            is_hidden = message.is_outgoing or message.verdict.cause == Cause.BLOCK_LIST
            readers = set() if is_hidden else set(map(mailbox_name, message.waiting))
            readers.discard(ADMINISTRATOR)
        is_recent = also_since is not None and message.verdict.time >= also_since
        for reader in readers:
            if is_recent or (message.verdict.id, reader) not in told:
                by_reader[reader].append(message)
    for messages in by_reader.values():
        messages.sort(key=lambda each: (each.verdict.score or 0, -each.verdict.time))
    return [Digest(*each) for each in sorted(by_reader.items())]


def mark_read(settings: Settings, digest: Digest) -> None:
    ids = (message.verdict.id for message in digest.messages)
    store_of(settings).quarantine.mark_told(ids, digest.reader)


def send(settings: Settings, digest: Digest, recipient: str) -> str:
    """Returns the refusal, or "". Raises PostsiftError if the mail system cannot be reached."""
    id_, mail = new_id(), _as_mail(settings, digest, recipient)
    # It quotes the subjects of spam, so it needs a pass. With no sender, it cannot bounce.
    with store_of(settings).passes.issued(id_, [recipient]) as token:
        header = pass_header(id_, token)
        handover = hand_over(settings, way_back(settings), "", [recipient], header, mail)
    if handover.taken:
        mark_read(settings, digest)
    return handover.refusals.get(recipient, "")


def as_text(settings: Settings, digest: Digest) -> str:
    return "\n".join(map(printable, _lines(settings, digest))) + "\n"


def _title(digest: Digest) -> str:
    whose = f" for {digest.reader}" if digest.reader else ""
    return f"{plural(len(digest.messages), 'message')} in quarantine{whose}"


def _lines(settings: Settings, digest: Digest) -> Iterator[str]:
    first_end = (
        min(m.verdict.time for m in digest.messages) + settings.quarantine_days * DAY_SECONDS
    )
    yield _title(digest)
    yield ""
    yield "This mail was not delivered. What is most likely to be wanted comes first."
    yield f"Each is erased after {settings.quarantine_days} days, the first on {_day(first_end)}."
    if digest.reader:
        yield "To get one, reply to this message and name its id. Senders can be forged."
    else:
        yield "To deliver one, and learn it as wanted: postsift quarantine release --learn ID"
    for message in digest.messages[:MAX_LISTED_MESSAGES]:
        yield from _entry(message, is_for_user=bool(digest.reader))
    if rest := digest.messages[MAX_LISTED_MESSAGES:]:
        yield ""
        yield f"{len(rest)} more score {shown_score(rest[0].verdict.score or 0)} or above."
        if not digest.reader:
            yield "`postsift quarantine list` finds them."


def _entry(message: KeptMessage, is_for_user: bool) -> Iterator[str]:
    row = message.verdict
    heading = f"{row.id}  {_day(row.time, ' %H:%M')}  score {shown_score(row.score or 0)}"
    if not is_for_user and row.cause != Cause.SCORE:
        rules = [name for fact, name in unpack_findings(row.findings) if fact is Fact.RULE]
        heading += f"  ({' '.join([row.cause, *rules, row.login]).strip()})"
    yield ""
    yield heading
    yield f"  From:    {row.author or row.sender[:MAX_SUBJECT_CHARACTERS] or '<>'}"
    if not is_for_user:  # who must not learn who else was sent it
        yield f"  To:      {some_of(message.waiting, MAX_NAMED_RECIPIENTS)}"
    # A mail program would make a link of any host.
    subject = _DOT_IN_A_HOST.sub(r"[\g<0>]", row.subject[:MAX_SUBJECT_CHARACTERS])
    yield f"  Subject: {subject}"


def _day(moment: float, clock: str = "") -> str:
    return time.strftime(f"%Y-%m-%d{clock}", time.localtime(moment))


def _as_mail(settings: Settings, digest: Digest, recipient: str) -> bytes:
    domain = next(iter(settings.local_domains), settings.own_name)
    mail = EmailMessage(SMTPUTF8)
    try:
        mail["To"] = recipient if "@" in recipient else f"{recipient}@{domain}"
    except Exception:  # the parser has many ways to fail on what a sender has made up
        mail["To"] = "undisclosed-recipients:;"
    mail["From"] = f"Spam filter <postmaster@{domain}>"
    mail["Subject"] = _title(digest._replace(reader=ADMINISTRATOR))
    mail["Date"] = formatdate(localtime=True)
    mail["Message-ID"] = make_msgid(domain=settings.own_name)
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(as_text(settings, digest), cte="quoted-printable")
    return mail.as_bytes()
