"""The steps after fitting: finding doubtful labels, and judging and keeping the new model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from spam_model.learning.learner import Learner
from spam_model.model.classifier import Model
from spam_model.model.file import STARTER, load_model
from spam_model.store.folder import Store
from spam_model.store.models import Standing
from spam_model.training.dataset import Dataset
from spam_model.training.evaluation import Outcome
from spam_model.training.misfiling import misfiled_at_first
from spam_model.training.promotion import Decision, decide, misfiled, newest_half

if TYPE_CHECKING:
    from spam_model.training.fit import Fit

# A message is likely mislabelled if a model that never saw it gives its label less than this.
DOUBTED_PROBABILITY = 0.05


def held_out_outcomes(dataset: Dataset, result: "Fit") -> Iterator[Outcome]:
    model = result.model
    for (label, features), points in zip(dataset.samples, result.held_out.tolist(), strict=True):
        probability = model.scale.probability(model.scale.logit(points))
        yield Outcome(label, points, probability, partial(model.score, features, explain=True))


def likely_mislabelled(dataset: Dataset, result: "Fit") -> list[Outcome]:
    """Most likely first."""

    def belief(outcome: Outcome) -> float:
        return outcome.probability if outcome.label.spam else 1 - outcome.probability

    outcomes = held_out_outcomes(dataset, result)
    return sorted((each for each in outcomes if belief(each) < DOUBTED_PROBABILITY), key=belief)


def first_doubt(dataset: Dataset, result: "Fit", starter: Model) -> str | None:
    """The mail that looks misfiled, if the starter is the only model to go by."""
    return misfiled_at_first(dataset.samples, list(held_out_outcomes(dataset, result)), starter)


def judge(dataset: Dataset, result: "Fit", current: Model, seen: set[bytes] | None) -> Decision:
    """`seen` holds the keys that the current model trained on, or is None for the starter."""
    from spam_model.training.fit import fit  # needs the train extra

    samples = dataset.samples
    if seen is None and (doubt := first_doubt(dataset, result, current)):
        return Decision(False, f"{doubt}. Move them, or insist with --force.")
    if seen is None or not (compared := newest_half(samples, seen)):
        return decide(samples, result.held_out, current, seen)
    starter = load_model(STARTER)
    if doubt := misfiled(samples, seen, (current, starter)):
        return Decision(False, doubt)
    # A held-out score comes from a fit that lacks a whole span of mail, perhaps months of it. It
    # would lose to a model that saw yesterday's, and would hide what the new mail has taught,
    # right or wrong. So a stand-in is fitted with only the compared mail left out.
    left_out = set(compared)
    rest = [example for place, example in enumerate(dataset.examples()) if place not in left_out]
    stand_in = replace(fit(rest, base=starter, arch="linear").model, scale=result.model.scale)
    points = result.held_out.copy()
    for place in compared:
        points[place] = stand_in.score(samples[place].features).points
    return decide(samples, points, current, seen, compared)


def keep_version(
    state: Store, dataset: Dataset, result: "Fit", force: bool, at_start: Standing
) -> Decision:
    """Add the new model to the state folder, and put it in use if it has earned that.

    `at_start` is from before the training. A rollback since then wins, even over `force`.
    """
    standing = at_start if force else state.models.standing()
    model, current = result.model, state.models.current()
    if current and current.name == model.version:
        return Decision(False, "it is the model in use already, as nothing has changed.")
    if force:
        decision = Decision(True, "--force was given.")
    elif standing.held:
        decision = Decision(False, "a rollback holds promotion; see `postsift rollback --release`.")
    else:
        stored = state.models.trained_on(current.name) if current else set()
        seen = {label.key for label, _ in dataset.samples if label.is_among(stored)}
        decision = judge(dataset, result, state.models.load_current(), seen if current else None)
    keys = [sample.label.key for sample in dataset.samples]
    state.models.add(model, keys, decision.why)
    if decision.promote and not state.models.promote(model.version, standing):
        decision = Decision(False, "a rollback or another training changed the model meanwhile.")
        state.models.add(model, keys, decision.why)
    if decision.promote:
        Learner(state, model).catch_up()
    return decision
