"""A throw-away site with a week of traffic, for `postsift demo --console`.

The mail in `mail/` is model-written, and what DNS would have said of it is made up. The verdicts
are the real pipeline's. `letters` reads that mail, `traffic` spreads it over the week, `wire` and
`senders` give each copy its bytes and findings, `week` runs it all, and `records` stores it.

All that it makes is in one temporary folder. A bad model, or a daemon that does not start, raises
PostsiftError or OSError.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from milter.admin.demo import serving, write_config
from milter.admin.demo_site.letters import DOMAINS
from milter.admin.demo_site.list_entries import list_entries
from milter.admin.demo_site.traffic import week_of_traffic
from milter.admin.demo_site.week import Week
from milter.config.loader import load_settings
from milter.config.stores import site_store
from spam_model.model.file import STARTER, load_model
from spam_model.store.folder import Store

__all__ = ["DOMAINS", "demo_site"]

SETTINGS = Path(__file__).with_name("settings.toml")


@contextmanager
def demo_site(model: Path | None) -> Iterator[Path]:
    """Yields the site's config file. Its daemon runs for the length of the block."""
    with tempfile.TemporaryDirectory(prefix="postsift-demo-") as name:
        config, _ = write_config(Path(name), SETTINGS.read_text(encoding="utf-8"))
        _fill(config, model)
        with serving(config):  # with no --model, so that it follows a rollback
            yield config


def _fill(config: Path, model: Path | None) -> None:
    settings, now = load_settings(config), time.time()
    store = site_store(settings)
    _promote_copy(store, model)
    store.lists.add(list_entries(now))
    Week(settings, store, now).run(week_of_traffic(now))


def _promote_copy(store: Store, path: Path | None) -> None:
    model, source = load_model(path or STARTER), path.name if path else "the starter"
    store.models.add(
        model, (), f"A copy of {source}, not trained here. It is for trying a rollback."
    )
    store.models.promote(model.version)
