"""What scoring, learning and training take from a site's config."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from spam_model.findings import Findings
from spam_model.reading.mail import Mail
from spam_model.reading.marks import unmarked


def _nothing_found(_mail: Mail) -> Findings:
    return ()


class SiteConfig(NamedTuple):
    trusted_users: Collection[str] = ()
    quorum: int | None = None
    """How many users must agree. None stands for the one that the store was last used with."""
    subject_tag: str | None = None
    """If the site has several, one a line."""
    check: Callable[[Mail], Findings] = _nothing_found
    """The site's checks, as far as they can be made of mail that has no envelope."""

    def examine(self, mail: Mail) -> tuple[Mail, Findings]:
        """Stored mail as the daemon scored it: without our own marks, and with its findings."""
        return unmarked(mail, self.subject_tag), self.check(mail)


NO_CONFIG = SiteConfig()
