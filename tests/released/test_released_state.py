"""What users stored with an earlier release opens, whole."""

import json

import pytest

from spam_model.model_file import load_model
from spam_model.scorer import Scorer
from spam_model.state import State
from tests.support.sorted_mail import run


def test_the_trained_model_is_in_use_and_scores_as_it_did(release):
    model = load_model(State(release.state).model_path())
    assert model.version == release.model
    scorer = Scorer(model)
    scores = {name: scorer.score(release.raw(name)).points for name in release.messages}
    recorded = {name: facts["model"] for name, facts in release.messages.items()}
    assert scores == pytest.approx(recorded, abs=0.01)


def test_the_history_is_all_there(release):
    lines = run("history", "--json", "--state", release.state).stdout.splitlines()
    assert list(map(json.loads, lines)) == release.history
