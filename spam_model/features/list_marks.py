"""Takes off the subject tag and the footer that a mailing list added to a message.

They stand on a list's spam and its wanted mail alike, and would thin out a short pitch. Only the
list programs' own sentences are taken off, so that no pitch can hide in a made-up footer.
"""

import re

from spam_model.reading.mail import Mail

MAX_FOOTER_CHARACTERS = 700

_PLACE = r"<?(?:https?://\S+|[\w.+-]{1,80}@[\w.-]{1,80})>?"
_MAILMAN = (
    rf"_{{30,80}}\s+[\w.-]{{1,40}} mailing list(?: --)?(?:\s+{_PLACE}){{1,2}}"
    rf"(?:\s+To unsubscribe send an email to {_PLACE})?"
)
_GOOGLE_GROUPS = (
    r"(?:--\s+)?You received this message because you are subscribed to "
    r'(?:a topic in )?the Google Groups "[^"\n]{1,40}" group\.'
    r"(?:\s+(?:To unsubscribe from this (?:topic, visit|group and (?:all its topics|stop receiving "
    r"emails from it), send an email to)|To view this discussion (?:on the web )?visit"
    rf"|To post to this group, send email to|For more options, visit) {_PLACE}){{1,5}}"
)
_FOOTER = re.compile(rf"^(?:{_MAILMAN}|{_GOOGLE_GROUPS})\s*\Z", re.MULTILINE)
_TAG = re.compile(r"\[([\w-]{2,40})\] ?")


def without_list_marks(mail: Mail) -> tuple[str, str]:
    """The subject and the text."""
    subject, text = mail.subject, mail.text
    if "list-post" not in mail.headers:
        return subject, text
    if (tag := _TAG.search(subject)) and tag[1].lower() in mail.header_start("list-id"):
        subject = subject.replace(tag[0], "", 1)
    footer = _FOOTER.search(text, max(0, len(text) - MAX_FOOTER_CHARACTERS))
    return subject, text[: footer.start()].rstrip() if footer else text
