"""What users stored with an earlier release opens, whole."""

import pytest

from spam_model.identity import KEPT_BYTES, key_of
from spam_model.learning.learner import Label, Learner, Outcome
from spam_model.learning.site_config import SiteConfig
from spam_model.mailboxes import StoredMessage
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.store.folder import Store
from spam_model.training.labelled import from_stored


def test_the_trained_model_is_in_use_and_scores_as_it_did(release):
    model = Store(release.state).models.load_current()
    assert model.version == release.model
    scorer = Scorer(model)
    scores = {name: scorer.score(release.raw(name)).points for name in release.messages}
    recorded = {name: facts["model"] for name, facts in release.messages.items()}
    # The named evidence is found better than it was, which moves some of the spam a little.
    assert scores == pytest.approx(recorded, abs=0.25)


def each_correction(release):
    return [(user, label, name) for user, label, names in release.corrections for name in names]


def test_every_correction_is_there_and_still_acts(release):
    stored = [
        (each.user, each.spam, each.raw) for each in Store(release.state).corrections.messages()
    ]
    assert stored == [
        (user, label == "spam", release.raw(name)[:KEPT_BYTES])
        for user, label, name in each_correction(release)
    ]
    scorer = Scorer.open(state=release.state)
    for user, label, name in each_correction(release):
        points = scorer.score(release.raw(name), user=user).points
        assert (points >= SPAM_POINTS) == (label == "spam"), name


def test_the_weights_are_fitted_again_at_once(release):
    reasons = Scorer.open(state=release.state).score(release.raw("ham-120")).reasons
    assert "LEARNED" in [reason.name for reason in reasons]


@pytest.mark.parametrize("delivered", [False, True])
def test_every_correction_can_be_repeated_reversed_and_forgotten(release, delivered):
    store = Store(release.state)
    learner = Learner(store, store.models.load_current(), SiteConfig(["chief@one.example"]))
    for user, label, name in each_correction(release):
        raw = release.raw(name)
        if delivered:
            raw = b"Received: by mx\r\n" + raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        opposite = Label.HAM if label == "spam" else Label.SPAM
        outcomes = [learner.learn([raw], each, user)[0] for each in (Label(label), opposite)]
        assert outcomes == [Outcome.KNOWN, Outcome.REVERSED], name
        assert learner.forget([raw], user) == [Outcome.FORGOTTEN]
    assert store.corrections.count() == (0, 0)


def test_messages_that_had_different_keys_still_have(release):
    keys = {key_of(release.raw(name)) for name in release.messages}
    assert len(keys) == len({facts["key"] for facts in release.messages.values()})


def test_the_mail_that_the_model_trained_on_is_still_known(release):
    stored = Store(release.state).models.trained_on(release.model)
    messages = [StoredMessage(release.raw(name), name) for name in release.messages]
    known = {label.source for _, label, _ in from_stored(messages) if label.is_among(stored)}
    assert known == {f"{label}-{number:03}" for label in ("ham", "spam") for number in range(80)}
