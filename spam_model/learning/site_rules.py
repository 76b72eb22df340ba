"""What learning takes from a site's config."""

from collections.abc import Collection
from typing import NamedTuple


class SiteRules(NamedTuple):
    trusted_users: Collection[str] = ()
    quorum: int | None = None
    """None stands for the one that the store was last used with."""
    subject_tag: str | None = None


NO_RULES = SiteRules()
