import time
from functools import partial

import pytest

from tests.people.site import Site


@pytest.fixture
def new_site(tmp_path):
    """Each call is a new start on the same state folder."""
    return partial(Site, tmp_path)


@pytest.fixture
def site(new_site):
    return new_site("reject_at = 6")


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on."""

    def move(days=0, minutes=0):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + days * 86_400 + minutes * 60)

    return move
