"""A whole message: which of its parts a mail client shows, put together as one Mail."""

from dataclasses import replace

from spam_model.identity import KEPT_BYTES
from spam_model.reading.budget import OVERDRAFT, Budget
from spam_model.reading.charsets import decode_text
from spam_model.reading.disguises.cleaning import (
    MAX_LINE_CHARS,
    MAX_TEXT_CHARS,
    clean_line,
    clean_text,
    strip_filter_tags,
)
from spam_model.reading.documents.files import File, file_in, files_in_markup
from spam_model.reading.documents.kinds import Kind, suffix_of
from spam_model.reading.documents.opening import open_files
from spam_model.reading.forms import (
    MIN_SHOWN_CHARS,
    emptied,
    fill,
    shown_chars,
    with_documents,
    with_wrapped,
)
from spam_model.reading.mail import Enclosed, Mail, Page
from spam_model.reading.mime.field_values import decode_header, first_address
from spam_model.reading.mime.header_block import Headers, decode_raw, decode_raw_values, first
from spam_model.reading.mime.parts import Part, Splitter
from spam_model.reading.plain_text import is_html, read_plain
from spam_model.reading.spans import both_ends

MAX_DECODED_BYTES = 10 << 20
"""Bytes of text parts that are decoded: all of any message within Postfix's default size."""
LATE_DECODED_BYTES = 256 << 10
"""Once those are spent, or the budget is low, so much is decoded of each further part."""
MIN_PART_CHARS = 500
"""The text kept of each further part shrinks as text is found, but not below this."""
COMPARED_CHARS = 400
"""How much of a plain alternative is compared with the form that clients show."""
MIN_OTHER_WORDS = 10
"""A plain alternative with fewer long words is a note such as "view this online"."""
MAX_SOURCE_BYTES = 300_000
AMPLE_CHARS = 16_000
THING_CHARS = 100
"""An attachment or a picture counts as so much text."""

_BODY_TYPES = ("text/plain", "text/html", "text/enriched")
_OTHER_FORMS = ("text/x-amp-html", "text/watch-html")
_SHOWN_ATTACHMENTS = ("text/plain", "text/html", "text/calendar", "application/ics")
_TYPES_BY_SUFFIX = {
    "htm": "text/html",
    "html": "text/html",
    "shtml": "text/html",
    "txt": "text/plain",
    "ics": "text/calendar",
}


def read_mail(raw: bytes) -> Mail:
    """Read a message as its recipient would see it. Any bytes at all give a result.

    Its documents and pictures are opened in another process, for which this waits.
    """
    return Reading(raw).opened()


def read_unopened(raw: bytes) -> Mail:
    """Never waits. It gives what `read_mail` does, unless the result `has_files_to_open`."""
    return Reading(raw).mail()


def read_kept(raw: bytes, enclosed: bytes) -> Mail:
    """Read a stored message, given what `kept_enclosed` gave for it."""
    return Reading(raw).mail(Enclosed.unpack(enclosed)) if enclosed else read_mail(raw)


def kept_enclosed(raw: bytes, mail: Mail) -> bytes:
    """What its files showed, if the store cuts the message short, so that they would not open."""
    return mail.enclosed.pack() if mail.enclosed and len(raw) > KEPT_BYTES else b""


def read_roughly(raw: bytes) -> Mail:
    """What the cheapest ways of reading find at both ends of a message. It names no limit."""
    mail = Reading(both_ends(raw, 2 * KEPT_BYTES, b"\n"), Budget(left=OVERDRAFT // 2)).mail()
    return replace(mail, limits=set(), other_form=None, raw=raw[:KEPT_BYTES])


def read_text(text: str) -> Mail:
    """Read a typed sentence or a CSV row: a body with no headers."""
    mail = Mail(raw=b"Content-Type: text/plain\n\n" + text[:KEPT_BYTES].encode(errors="replace"))
    text = both_ends(text, MAX_DECODED_BYTES, "\n")
    page = Page()
    page.text = clean_text(text, page.tricks)
    fill(mail, [page])
    return mail


class Reading:
    """A message whose own parts are read. It can be put together without its files, then with."""

    def __init__(self, raw: bytes, budget: Budget | None = None) -> None:
        self._budget = budget = budget or Budget()
        root = Splitter(budget).split(raw)
        self._bare = mail = Mail(headers=root.headers, raw=raw[:KEPT_BYTES])
        mail.sources = _sources(root)
        self._reader = reader = _Reader(mail, budget)
        self._pages = reader.pages(root)
        mail.has_files_to_open = bool(reader.files)
        if not raw[: root.start].isascii():
            decode_raw_values(mail.headers, reader.charset)
        mail.subject = _subject(mail.headers, reader.charset, mail.tricks)
        name, mail.author = first_address(first(mail.headers, "from"))
        mail.author_name = name and clean_line(name, mail.tricks)

    def opened(self) -> Mail:
        """Waits for another process, if there are files."""
        files = self._reader.files
        return self.mail(open_files(files, self._reader.wrapped) if files else None)

    def mail(self, known: Enclosed | None = None) -> Mail:
        """`known` is what its files show."""
        mail, pages, budget = self._bare, self._pages, self._budget
        if mail.has_files_to_open:  # so it may be put together again
            mail = replace(emptied(mail), tricks=mail.tricks.copy())
        documents: list[Page] = []
        if known:
            mail.enclosed = known
            pages, documents = with_wrapped(pages, known)
            # The recipient sees what a wrapper holds, and not the wrapper.
            listed = mail.attachments + known.names
            mail.attachments = [entry for entry in listed if entry not in known.wrappers]
        fill(mail, pages)
        is_padded = "padding" in budget.limits or (
            budget.passed_over and _shows_little(mail, pages)
        )
        mail.limits = {"padding"} if is_padded else budget.limits.copy()
        if is_padded and len(mail.text) < MIN_SHOWN_CHARS:
            mail.limits.add("blank")
        if other_page := self._reader.other_page:
            mail.other_form = emptied(mail)
            fill(mail.other_form, [other_page])
        return with_documents(mail, pages, documents) if documents else mail


class _Reader:
    """Chooses and decodes the parts of one message, and lists its attachments."""

    def __init__(self, mail: Mail, budget: Budget) -> None:
        self.charset = ""
        """The first charset that a part names: the best guess for 8-bit headers."""
        self.other_page: Page | None = None
        """A plain alternative with words of its own. Either form may be the decoy."""
        self.files: list[File] = []
        """Those that can be opened."""
        self._mail = mail
        self._budget = budget
        self._any_read = False
        self._bytes = MAX_DECODED_BYTES
        self._text_chars = MAX_TEXT_CHARS

    def pages(self, part: Part) -> list[Page]:
        if self._budget.is_overdrawn and self._any_read:
            self._budget.pass_over("structure")
            return []
        if not part.children:
            return self._leaf(part)
        if part.content_type == "multipart/alternative":
            return self._alternative(part.children)
        # Files come last, so that a large one leaves the text its budget.
        inline = [None if _is_file(child) else self.pages(child) for child in part.children]
        pages = [
            page
            for child, read in zip(part.children, inline, strict=True)
            for page in (self._file(child) if read is None else read)
        ]
        if part.content_type.startswith("message/"):
            subject = _subject(part.children[0].headers, self.charset, self._mail.tricks)
            pages.insert(0, Page(subject))
        return pages

    def wrapped(self, entity: bytes) -> tuple[list[Page], list[tuple[str, str]], list[File]]:
        """The pages, attachments and files of a MIME entity that was found within a file."""
        root, listing = Splitter(self._budget).split(entity), Mail()
        inner = _Reader(listing, self._budget)
        inner._bytes, inner._text_chars = self._bytes, self._text_chars
        pages = inner._file(root) if _is_file(root) else inner.pages(root)
        self._bytes, self._text_chars = inner._bytes, inner._text_chars
        self.other_page = self.other_page or inner.other_page
        return pages, listing.attachments, inner.files

    def _file(self, part: Part) -> list[Page]:
        """An honest file may be large and show little, so what it passes over is no padding."""
        passed_over = self._budget.passed_over
        pages = self.pages(part)
        self._budget.passed_over = passed_over
        return pages

    def _alternative(self, choices: list[Part]) -> list[Page]:
        """Read the richest form that shows something, and whatever is no form of the text."""
        forms = [part for part in choices if part.children or part.content_type in _BODY_TYPES]
        read: list[list[Page]] = []
        # Clients prefer HTML to plain text, and otherwise the last (RFC 2046, 5.1.4).
        forms.sort(key=lambda part: part.content_type != "text/plain")
        while forms and not (read and shown_chars(read[-1]) >= MIN_SHOWN_CHARS):
            read.append(self.pages(forms.pop()))
        fullest = max(read, key=shown_chars, default=[])
        if forms and not self.other_page and _says_otherwise(forms[0], fullest, self._budget):
            self.other_page = self._leaf(forms[0])[0]
        # A form that gives way for its text still shows its links and images.
        pages = [
            page if form is fullest else replace(page, text="") for form in read for page in form
        ]
        for part in choices:
            if not part.children and part.content_type not in _BODY_TYPES + _OTHER_FORMS:
                pages += self.pages(part)
        return pages

    def _leaf(self, part: Part) -> list[Page]:
        content_type = part.content_type
        attached, name = part.disposition()
        budget = self._budget
        budget.left -= 40
        if content_type == "application/octet-stream":
            content_type = _TYPES_BY_SUFFIX.get(name.rpartition(".")[2].lower(), content_type)
        readable = content_type in _SHOWN_ATTACHMENTS or (
            content_type.startswith("text/") and not attached
        )
        listed_as = name and clean_line(name, set()), part.content_type
        if not readable or _may_be_no_text(content_type, name):
            file = file_in(part, listed_as)
            if file and not (readable and file.kind is Kind.MISNAMED_TEXT):
                self.files.append(file)
                # A mail program shows an inline text part as it stands, whatever it opens with.
                readable &= not attached and "rtf" not in content_type
        if not readable or (attached and name):
            self._mail.attachments.append(listed_as)
            self._mail.files += filter(None, [part.digest()])
        elif name:
            self._mail.other_names.append(listed_as)
        if (second := part.parameters.get("name", name)) != name:
            second = decode_header(decode_raw(second[:MAX_LINE_CHARS], ""))
            self._mail.other_names.append((second, part.content_type))
        if not readable:
            return []
        charset = part.parameters.get("charset", "")
        self.charset = self.charset or charset
        self._any_read = True
        content = part.content(LATE_DECODED_BYTES if budget.is_low else self._bytes, budget)
        self._bytes = max(LATE_DECODED_BYTES, self._bytes - len(content))
        budget.left -= 0.003 * len(content) + (0 if content.isascii() else 200)
        text = decode_text(content, charset)
        budget.left -= 0 if text.isascii() else 0.2 * text.count("\ufffd")
        del content  # it may be megabytes
        page = None
        labelled = content_type == "text/html"
        if labelled or ("content-type" not in part.headers and is_html(text)):
            from spam_model.reading.html.text import read_html  # slow to import, for plain mail

            page = read_html(text, budget)
            if any(source[:5].lower() == "data:" for source in page.images):
                budget.left -= 0.004 * len(text)
                self.files += files_in_markup(text)
            # Clients differ on unlabelled markup, so if it shows nothing it is read as it stands.
            if not (labelled or page.text or page.images):
                page = None
        page = page or Page(read_plain(text, content_type, part.parameters, budget))
        budget.left -= 0.01 * len(page.text) + 0.3 * min(len(page.text), self._text_chars)
        whole_chars = len(page.text)
        if whole_chars > self._text_chars:
            budget.left -= 0.05 * min(whole_chars, 10 * MAX_TEXT_CHARS)  # to look for repeats
        page.text = clean_text(page.text, page.tricks, self._text_chars)
        if whole_chars > self._text_chars and len(page.text) > self._text_chars // 2:
            budget.limits.add("size")
        self._text_chars = max(MIN_PART_CHARS, self._text_chars - len(page.text) * 3 // 4)
        return [page]


def _sources(root: Part) -> list[tuple[bytes, str]] | None:
    found: list[tuple[bytes, str]] = []
    waiting, size = [root], 0
    while waiting:
        part = waiting.pop()
        waiting += part.children
        if part.content_type in _BODY_TYPES or part.content_type in _OTHER_FORMS:
            if (size := size + part.end - part.start + 1000) > MAX_SOURCE_BYTES:
                return None
            found.append((part.raw[part.start : part.end], part.encoding))
    return found


def _may_be_no_text(content_type: str, name: str) -> bool:
    """Some programs label any file as text, and the recipient's then goes by its name."""
    if name:
        return content_type != "text/html" and suffix_of(name) not in _TYPES_BY_SUFFIX
    return content_type not in _BODY_TYPES


def _is_file(part: Part) -> bool:
    return "content-disposition" in part.headers and not part.children and part.disposition()[0]


def _shows_little(mail: Mail, pages: list[Page]) -> bool:
    """Whether too little is known to show for that to be what the limits were spent on."""
    chars = sum(len(page.text[: page.checked_chars]) for page in pages)
    things = len(mail.attachments) + sum(len(page.images) for page in pages)
    return chars + THING_CHARS * things < AMPLE_CHARS


def _says_otherwise(form: Part, shown: list[Page], budget: Budget) -> bool:
    """Whether a form is plain text that opens with words that are mostly not shown."""
    if form.content_type != "text/plain":
        return False
    text = decode_text(form.opening(4 * COMPARED_CHARS, budget), form.parameters.get("charset", ""))
    opening = [word.rstrip(".,:;!?") for word in text[:COMPARED_CHARS].split()]
    words = [word for word in opening if len(word) > 3 and word.isalpha()]
    if len(words) < MIN_OTHER_WORDS:
        return False
    seen = " ".join([page.text for page in shown]).lower()
    budget.left -= 0.05 * len(seen)
    return sum(word.lower() in seen for word in words) <= len(words) // 4


def _subject(headers: Headers, charset: str, tricks: set[str]) -> str:
    written = first(headers, "subject") or "".join(headers.get("subject", ())[-1:])
    subject = decode_header(decode_raw(written, charset))
    return strip_filter_tags(clean_line(subject, tricks))
