"""Puts the pages of a message together, in each of the forms in which it is judged.

A document's text follows the message's own, as an attached text file's does. The message without
its documents is a form too, so that no harmless attachment can wash out what the message says.
"""

from dataclasses import replace

from spam_model.reading.disguises.cleaning import MAX_TEXT_CHARS
from spam_model.reading.links import MAX_LINKS, named_host, written_links
from spam_model.reading.mail import Enclosed, Mail, Page
from spam_model.reading.spans import shorten_evenly

MIN_SHOWN_CHARS = 20
"""A form that shows less than this gives way to one that shows more."""


def shown_chars(pages: list[Page]) -> int:
    return sum(len(page.text) for page in pages)


def with_wrapped(pages: list[Page], enclosed: Enclosed) -> tuple[list[Page], list[Page]]:
    """The pages of the message's body, and those of its documents.

    What a wrapper holds is the body, unless the message has one besides. Outlook sends that one
    for other mail programs, and then the wrapper mostly says the same again.
    """
    if not enclosed.bodies or shown_chars(pages) < MIN_SHOWN_CHARS:
        return pages + enclosed.bodies, enclosed.documents
    said = {word for page in pages for word in page.text.split()}
    further = [
        replace(page, text="") if 10 * len(words - said) < len(words) else page
        for page in enclosed.bodies
        for words in [set(page.text.split())]
    ]
    return pages, further + enclosed.documents


def with_documents(mail: Mail, body: list[Page], documents: list[Page]) -> Mail:
    """`mail` is filled with `body`, and becomes the other form of the result."""
    whole = emptied(mail)
    whole.other_form = mail
    fill(whole, body + documents)
    # The message's own links stay first, since only the first ones are looked at.
    own = set(mail.links)
    further = [link for link in dict.fromkeys(whole.links) if link not in own]
    whole.document_links = further[: MAX_LINKS - len(mail.links)]
    whole.links = mail.links + whole.document_links
    return whole


def emptied(mail: Mail) -> Mail:
    """A copy that can be filled with other pages."""
    return replace(mail, links=[], named_links=[], images=[], tags=set())


def fill(mail: Mail, pages: list[Page]) -> None:
    for page in pages:
        mail.links += page.links
        mail.named_links += page.named_links
        mail.images += page.images
        mail.tags |= page.tags
        mail.tricks |= page.tricks
    texts = [page.text for page in pages if page.text]
    mail.text = "\n\n".join(shorten_evenly(texts, MAX_TEXT_CHARS + 2 - 2 * len(texts)))
    written = written_links(mail.text)
    if mail.named_links:
        # An address that is only an anchor's text leads to the anchor's target, not to itself.
        labels = {host for host, _ in mail.named_links}
        written = [link for link in written if named_host(link) not in labels]
    mail.links += written
    for items in (mail.links, mail.named_links, mail.images):
        del items[MAX_LINKS // 2 : -MAX_LINKS // 2]
