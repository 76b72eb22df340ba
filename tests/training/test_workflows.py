"""Training and measuring as a program calls them, with no command around them."""

import pytest

from spam_model.learning.site_config import SiteConfig
from spam_model.store.folder import Store
from spam_model.training import promotion, workflows
from tests.support.sorted_mail import sorted_folders


@pytest.fixture
def sources(tmp_path):
    _, ham, _, spam = sorted_folders(tmp_path, range(15))
    return workflows.Sources([str(ham)], [str(spam)])


def test_they_return_their_results_and_print_nothing(sources, tmp_path, capfd):
    store = Store(tmp_path / "state")
    model, decision = workflows.train(sources, store, arch="linear")
    assert decision.promote
    assert store.models.current().name == model.version
    assert workflows.evaluate(sources, store=store).confusion.accuracy == 1
    assert capfd.readouterr() == ("", "")


def test_the_sites_rules_reach_the_learner_and_the_scorer(sources, tmp_path, monkeypatch):
    store, config = Store(tmp_path / "state"), SiteConfig(["ann"], quorum=7, subject_tag="JUNK?")
    given = []

    def noting(make):
        return lambda *arguments: given.append(arguments[-1]) or make(*arguments)

    monkeypatch.setattr(promotion, "Learner", noting(promotion.Learner))
    monkeypatch.setattr(workflows.Scorer, "open", noting(workflows.Scorer.open))
    workflows.train(sources, store, config, arch="linear")
    workflows.evaluate(sources, None, store, config)
    assert given == [config, config]
