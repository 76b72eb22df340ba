"""The comment that ends our Authentication-Results header, and reading it back.

Training and learning make no query, and could not tell later what DNS said then. So the findings
travel with the message. The milter and the proxy put our header on top. A caller of spamd that
delivers its own copy must remove forged ones itself.
"""

import re
from textwrap import wrap

from milter.pipeline.headers import FOLD_COLUMN, claims_name
from spam_model.findings import MAILING_LISTS, Findings, unpack_findings
from spam_model.reading.mail import Mail

_COMMENT = re.compile(r"\(postsift: ([\w.+=/ -]*+)\)$", re.ASCII)


def as_comment(findings: Findings) -> str:
    """Only a list's detail is needed later. `mailing_list` keeps that one to plain characters."""
    words = [f"{f}={detail}" if f in MAILING_LISTS else str(f) for f, detail in findings]
    comment = f"(postsift: {' '.join(words)})"
    if len(comment) <= FOLD_COLUMN:
        return comment
    return "\n\t".join(wrap(comment, FOLD_COLUMN, break_long_words=False, break_on_hyphens=False))


def recorded_findings(name: str, mail: Mail) -> Findings:
    """From the topmost header in our `name`, if we wrote it."""
    for value in mail.headers.get("authentication-results", ()):
        if claims_name(value.encode(errors="replace"), name):
            words = found[1].split() if (found := _COMMENT.search(value)) else []
            return unpack_findings("\n".join(word.replace("=", " ", 1) for word in words))
    return ()
