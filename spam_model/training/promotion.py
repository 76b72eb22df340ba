"""Keeps a new model in the store, and promotes it if it is no worse than the one in use."""

from dataclasses import replace
from typing import TYPE_CHECKING

from spam_model.learning.learner import Learner
from spam_model.learning.site_config import SiteConfig
from spam_model.model.classifier import Model
from spam_model.model.dense import Dense
from spam_model.model.file import STARTER, load_model
from spam_model.store.folder import Store
from spam_model.store.models import Standing
from spam_model.training.comparison import Decision, decide, misfiled, newest_half
from spam_model.training.misfiling import misfiled_at_first

if TYPE_CHECKING:
    from spam_model.training.fit import Fit


def _assess(result: "Fit", current: Model, seen: set[bytes] | None) -> Decision:
    """`seen` holds the keys that the current model trained on, or is None for the starter."""
    from spam_model.training.fit import fit  # needs the train extra

    examples = result.examples
    if seen is None and (doubt := misfiled_at_first(examples, result.predictions(), current)):
        return Decision(False, f"{doubt}. Move them, or insist with --force.")
    if seen is None or not (compared := newest_half(examples, seen)):
        return decide(examples, result.held_out, current, seen)
    starter = load_model(STARTER)
    if doubt := misfiled(examples, seen, (current, starter)):
        return Decision(False, doubt)
    # A held-out score comes from a fit that lacks a whole span of mail, perhaps months of it. It
    # would lose to a model that saw yesterday's, and would hide what the new mail has taught,
    # right or wrong. So a stand-in is fitted with only the compared mail left out.
    left_out = set(compared)
    rest = [example for place, example in enumerate(examples) if place not in left_out]
    arch = "dense" if isinstance(result.model.deep, Dense) else "linear"
    stand_in = replace(
        fit(rest, base=starter, arch=arch).model,
        scale=result.model.scale,
        passage_limit=result.model.passage_limit,
    )
    points = result.held_out.copy()
    for place in compared:
        points[place] = stand_in.score(examples[place].features).points
    return decide(examples, points, current, seen, compared)


def keep_version(
    store: Store, result: "Fit", config: SiteConfig, force: bool, at_start: Standing
) -> Decision:
    """Add the new model to the state folder, and put it in use if it has earned that.

    `at_start` is from before the training. A rollback since then wins, even over `force`.
    """
    standing = at_start if force else store.models.standing()
    model, current = result.model, store.models.current()
    if current and current.name == model.version:
        return Decision(False, "it is the model in use already, as nothing has changed.")
    if force:
        decision = Decision(True, "--force was given.")
    elif standing.held:
        decision = Decision(False, "a rollback holds promotion; see `postsift rollback --release`.")
    else:
        stored = store.models.trained_on(current.name) if current else set()
        seen = {label.key for label, _ in result.examples if label.is_among(stored)}
        decision = _assess(result, store.models.load_current(), seen if current else None)
    keys = [example.label.key for example in result.examples]
    store.models.add(model, keys, decision.why)
    if decision.promote and not store.models.promote(model.version, standing):
        decision = Decision(False, "a rollback or another training changed the model meanwhile.")
        store.models.add(model, keys, decision.why)
    if decision.promote:
        Learner(store, model, config).catch_up()
    return decision
