"""The mail that the starter learns from, each message with its source and its weight."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from spam_model.addressing.domains import address_host, site
from spam_model.features.extraction import Features, extract
from spam_model.identity import message_key
from spam_model.reading import Mail, read_mail, read_text
from spam_model.reading.marks import unmarked
from spam_model.training.dataset import Example
from spam_model.training.labelled import ClassLabel
from starter.corpora import SPLITS

WRITTEN = Path(__file__).with_name("written")
WEIGHTS = {"split": 0.03, "modern": 0.25, "recent": 0.25, "written": 0.3}
"""Low weights keep the fit loose, and today's mail counts for more than that of 2002."""
MANY_SENDERS = "markup-political"
"""The one source that is held out a sender at a time, as it is the only one of its kind."""
BLANKED_EVIDENCE = ("FROM_NO_DOMAIN", "TO_NO_ADDRESS", "TO_MISSING", "MESSAGE_ID_MALFORMED")
"""The publishers of `modern` blanked or made up headers, which must not count as evidence."""


class Sample(NamedTuple):
    example: Example
    corpus: str
    group: str
    """Mail that is held out together: a source, or a sender. Empty if it is only trained on."""


def gather(corpora: Path, without: str | None) -> list[Sample]:
    found = {}
    for corpus, source, spam, mail in _read(corpora, without):
        features = extract(unmarked(mail, None))
        if corpus == "modern":
            _drop_blanked_evidence(features)
        group = "" if source in ("spamassassin", "enron", "written") else source
        if source == MANY_SENDERS:
            group += f" {site(address_host(mail.author)).domain}"
        example = Example(ClassLabel(spam, source=source, weight=WEIGHTS[corpus]), features)
        found[message_key(mail)] = Sample(example, corpus, group)
    return list(found.values())


def _drop_blanked_evidence(form: Features) -> None:
    form.evidence = [name for name in form.evidence if name not in BLANKED_EVIDENCE]
    if form.other_form:
        _drop_blanked_evidence(form.other_form)


def _read(corpora: Path, without: str | None) -> Iterator[tuple[str, str, bool, Mail]]:
    """The corpus, source and class of each message, and the message."""
    for split in SPLITS:
        for path in sorted(corpora.glob(f"{split}/train/*/*.eml")) if split != without else ():
            yield "split", split, path.parent.name == "spam", read_mail(path.read_bytes())
    for corpus in ("modern", "recent"):
        for path in sorted(corpora.glob(f"{corpus}/*/*/*.eml")):
            mail = read_mail(path.read_bytes().replace(b"[removed]", b""))
            yield corpus, path.parent.name, path.parts[-3] == "spam", mail
    for path in sorted(WRITTEN.iterdir()):
        for message in path.read_text("utf-8").split("\n%%\n"):
            subject, _, body = message.strip().partition("\n")
            mail = _read_html(body) if path.suffix == ".html" else read_text(body)
            yield "written", "written", path.name.startswith("spam"), replace(mail, subject=subject)


def _read_html(body: str) -> Mail:
    mail = read_mail(f"Content-Type: text/html; charset=utf-8\n\n{body}".encode())
    return replace(mail, headers={})
