from dataclasses import replace

import pytest

from spam_model.learning.learner import Learner
from spam_model.learning.site_config import SiteConfig
from spam_model.model.file import STARTER, as_stored, load_model
from spam_model.scorer import Scorer
from tests.support.store import store_at


@pytest.fixture(scope="session")
def starter_model():
    return load_model(STARTER)


@pytest.fixture
def store(tmp_path, database):
    return store_at(tmp_path / "state")


@pytest.fixture
def learner(store, starter_model):
    return Learner(store, starter_model, SiteConfig(["Trusty@example.test"]))


@pytest.fixture
def score(store, starter_model):
    """Scores as a running daemon does: one Scorer, refreshed."""
    scorer = Scorer(starter_model, store)

    def refreshed(raw, user=None):
        scorer.refresh()
        return scorer.score(raw, user=user)

    return refreshed


@pytest.fixture
def another_model(starter_model):
    """Judges as the starter does, under another version."""
    return lambda n: as_stored(replace(starter_model, info=starter_model.info | {"number": n}))
