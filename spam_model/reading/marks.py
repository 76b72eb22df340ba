"""Takes the filter's own marks off a message, so that its verdicts never become features.

Spam in a folder carries the subject tag and spam in transit does not, so a model would learn the
tag and then miss it. Our headers are no features, but a forward or a bounce may quote them as text.
Whatever is scored, trained on or learned goes through `unmarked`. Nothing here fails on any mail.
"""

import re
from dataclasses import replace
from functools import cache

from spam_model.reading import Mail, read_mail
from spam_model.reading.disguises.cleaning import clean_line, strip_filter_tags
from spam_model.reading.mime.field_values import decode_header

MAX_QUOTED_SUBJECTS = 100

_NUMBER = r"-?\d{1,5}\.\d"
_FOLD = r"[\s>]{0,20}"
# Only the forms that we write, so that no pitch can hide behind a header's name.
_QUOTED_VERDICT = re.compile(
    rf"X-Spam-(?:Flag: YES|Score: {_NUMBER}|Level:(?: \*{{1,50}})?"
    rf"|Status: (?:Yes|No), score={_NUMBER} required={_NUMBER}{_FOLD}"
    rf"tests=(?:none|(?:[A-Za-z0-9_.-]{{1,40}}={_NUMBER}(?:,{_FOLD})?){{1,6}}))(?!\S)\s?"
)
_SUBJECT_LABEL = (
    r"^[>* ]{0,20}(?i:subject|aihe|assunto|asunto|betreff|emne|objet|oggetto|onderwerp|předmět"
    r"|sujet|temat|ämne|тема|件名|主旨|主题|제목)[* ]{0,3}[:：][*\s]{0,3}"
)
_PARAGRAPH_START = r"\A|\n\n"
_MAY_ENCLOSE_MAIL = ("message/", "multipart/mixed", "multipart/digest", "multipart/report")


def unmarked(mail: Mail, subject_tag: str | None) -> Mail:
    """The message as it would read without our marks. `mail` and its headers stay as they are.

    Several tags are given one a line, the longest first.
    """
    for tag in subject_tag.split("\n") if subject_tag else ():
        mail = _tag(tag).taken_off(mail)
    if "X-Spam-" in mail.text:
        mail = replace(mail, text=_QUOTED_VERDICT.sub("", mail.text).strip())
    if mail.other_form:
        mail = replace(mail, other_form=unmarked(mail.other_form, subject_tag))
    return mail


class _Tag:
    """Finds one subject tag, in its exact case.

    A tag with signs at both ends, such as [BULK], counts anywhere. One that could be a word of the
    sender's counts only in a subject: at its start, or behind a prefix such as "Re:" or "[list]".
    """

    def __init__(self, written: str) -> None:
        self._written = written
        self._tricks: set[str] = set()
        whole = clean_line(decode_header(written), self._tricks)
        # The reader takes "[SPAM]" and the like out of a subject, but not out of the text.
        self._forms = [form for form in (whole, strip_filter_tags(whole)) if form]
        self._anywhere = not (whole[:1].isalnum() or whole[-1:].isalnum()) and len(whole) > 2
        tag = "|".join(map(re.escape, self._forms))
        lead, gap = (
            ("", " ?") if self._anywhere else (r"(?:^|(?<=[:：\]] )|(?<=[:：\]]))", "(?: |$)")
        )
        self._pattern = re.compile(f"{lead}(?:(?:{tag}){gap})+")
        line = f"((?=.*?(?:{tag})).*)"
        self._labelled = re.compile(f"({_SUBJECT_LABEL}){line}", re.M)
        # The reader gives an attached message's subject as a paragraph, with no label.
        self._any_subject = re.compile(f"({_SUBJECT_LABEL}|{_PARAGRAPH_START}){line}", re.M)

    def taken_off(self, mail: Mail) -> Mail:
        subjects = mail.headers.get("subject", [""])
        first, *others = subjects
        if f"{first} ".startswith(f"{self._written} "):
            # Read anew, since the tag may have changed how the words behind it were read.
            values = (first.removeprefix(self._written), *others[-1:])
            bare = read_mail("".join(f"Subject: {v}\n" for v in values).encode(errors="replace"))
            tricks = mail.tricks - self._tricks | bare.tricks  # "S P A M" was not the sender's
            mail = replace(mail, subject=bare.subject, tricks=tricks)
        if self._is_in(mail.subject):
            mail = replace(mail, subject=self._pattern.sub("", mail.subject).strip())
        if self._is_in(mail.text):
            mail = replace(mail, text=self._off_the_text(mail).strip())
        return mail

    def _is_in(self, text: str) -> bool:
        return any(map(text.__contains__, self._forms))

    def _off_the_text(self, mail: Mail) -> str:
        if self._anywhere:
            return self._pattern.sub("", mail.text)
        encloses = mail.header_start("content-type").startswith(_MAY_ENCLOSE_MAIL)
        return (self._any_subject if encloses else self._labelled).sub(
            lambda line: line[1] + self._pattern.sub("", line[2]), mail.text, MAX_QUOTED_SUBJECTS
        )


_tag = cache(_Tag)  # only the administrator makes tags
