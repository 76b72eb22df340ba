"""Which of the named pieces of evidence a message shows.

Wanted mail has honest reasons for most of them, and each finder knows those. A reason that a sender
can forge only spares him a piece, or swaps it for a lighter one; it earns him nothing.
"""

from spam_model.features.evidence.addressing import addressing_evidence
from spam_model.features.evidence.content import content_evidence
from spam_model.features.evidence.links import (
    MAX_LINKS,
    find_targets,
    link_evidence,
    without_plain_document_links,
)
from spam_model.features.evidence.sender import find_sender, sender_evidence
from spam_model.features.evidence.table import EVIDENCE, Evidence
from spam_model.findings import Findings, weighed_facts
from spam_model.reading.mail import Mail

__all__ = ["EVIDENCE", "MAX_LINKS", "Evidence", "find_evidence"]


def find_evidence(mail: Mail, link_hosts: list[str], findings: Findings = ()) -> set[str]:
    """Names from EVIDENCE, and the findings'. A bare text has no headers to hold against it."""
    sender = find_sender(mail, findings)
    mail, link_hosts = without_plain_document_links(mail, link_hosts, sender)
    targets = find_targets(mail, link_hosts)
    found = {fact.value for fact in weighed_facts(findings)}
    if mail.headers:
        found.update(sender_evidence(mail, sender, targets))
    if targets:
        found.update(link_evidence(mail, sender, targets, found))
    # A sender that signs its mail and links to its own site, and shows nothing of a false front.
    settled = sender.signed and not sender.home.doubtful and found.isdisjoint(_FALSE_FRONT)
    settled = settled and "LINKS_FOREIGN" not in found and bool(targets)
    if mail.headers:
        found.update(addressing_evidence(mail, sender, settled))
    found.update(content_evidence(mail, sender, targets, settled))
    return found


_FALSE_FRONT = ("NAME_BORROWS_BRAND", "FROM_RANDOM", "LINKS_SHARED", "LINK_LOOKALIKE")
