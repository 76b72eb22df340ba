"""Trains a model: the wide part from the starter's weights, a deep part, and the scale.

Every message is scored by a wide part that has not seen it, which places the thresholds. The
newest fifth of each class also stops and compares the deep parts. The fit learns each message's
usual form, while the held-out scores are the daemon's, of the worse form.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import BIAS, EVIDENCE_BUCKETS, RANGES
from spam_model.model.classifier import Model
from spam_model.model.file import as_stored
from spam_model.model.score import SPAM_POINTS
from spam_model.model.wide import PassageRule, Weights
from spam_model.training.calibration import calibrate
from spam_model.training.candidates import Candidate, choose_deep
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.evaluation import Prediction
from spam_model.training.held_out import HeldOut, cross_validate
from spam_model.training.linear import Design, fit_wide
from spam_model.training.measures import Confusion, auc_error
from spam_model.training.verifier_weights import RESULT_BUCKETS, fit_results, results_in

FOLDS = 5
RUNS = 50
"""Runs keep a thread or a campaign together. Longer ones would hide whole kinds of mail."""
DEEP_ARCHS = ("dense", "lstm", "bilstm")
MIN_DEEP_MESSAGES = 100
"""With fewer of a class, `auto` keeps the starter's deep part rather than train a poor one."""
INHERITED_DEEP_SHARE = 0.1
FEW_MESSAGES = 50
"""With this many of the smaller class, settings are half way from FEW_ to MANY_."""
STARTER_SHARE = 0.4
"""How much is kept of the starter's weights for text. More would drown a few messages."""
FEW_EVIDENCE_SHARE, MANY_EVIDENCE_SHARE = 1.0, 0.5
FEW_BAYES_GAIN, MANY_BAYES_GAIN = 0.15, 0.08
MANY_BIAS_LOGIT = -2.0
PASSAGES = PassageRule(least_logit=3.5, buried_logit=0.0)

_LIMITS = [bucket for name, bucket in EVIDENCE_BUCKETS.items() if name.startswith("LIMIT_")]


@dataclass(frozen=True)
class Fit:
    model: Model
    candidates: list[Candidate]
    examples: Sequence[Example]
    held_out: NDArray[np.float64]
    """Each example's points from a model that did not train on it."""

    def predictions(self) -> Iterator[Prediction]:
        """The held-out scores. Their reasons can only come from the finished model."""
        scale = self.model.scale
        for (label, features), points in zip(self.examples, self.held_out.tolist(), strict=True):
            explain = partial(self.model.score, features, explain=True)
            yield Prediction(label, points, scale.probability(scale.logit(points)), explain)


def fit(
    examples: Sequence[Example],
    *,
    base: Model,
    arch: str = "auto",
    seed: int = 0,
    progress: Callable[[str], None] = lambda step: None,
) -> Fit:
    """`examples` are oldest first, with at least FOLDS of each class."""
    spam, weights = classes_and_weights(examples)
    smaller_class = int(min(spam.sum(), (~spam).sum()))
    doubt = FEW_MESSAGES / (FEW_MESSAGES + smaller_class)

    def between(few: float, many: float) -> float:
        return doubt * few + (1 - doubt) * many

    prior, evidence = base.weights * np.float32(STARTER_SHARE), RANGES["evidence"]
    prior[evidence] = base.weights[evidence] * between(FEW_EVIDENCE_SHARE, MANY_EVIDENCE_SHARE)
    # A site's own mail hardly ever hits a reading limit, so it cannot bear those weights out.
    prior[_LIMITS] = base.weights[_LIMITS]
    prior[RESULT_BUCKETS] = 0  # a verifier's results are fitted apart
    prior[BIAS] = between(base.weights[BIAS], MANY_BIAS_LOGIT)

    progress("Training the wide part")
    folds = _folds(spam)
    bayes = between(FEW_BAYES_GAIN, MANY_BAYES_GAIN)
    wide, held_out = _fit_and_validate(examples, prior, bayes, folds)

    is_newest = folds == FOLDS - 1
    older, newest = held_out.only(~is_newest), held_out.only(is_newest)
    error = auc_error(spam[is_newest], newest.logits)
    candidates = [Candidate("linear", error, error, chosen=arch == "linear")]
    deep, share = None, 0.0
    if arch == "auto" and smaller_class < MIN_DEEP_MESSAGES and base.deep:
        deep, share = base.deep, INHERITED_DEEP_SHARE
        older, newest = older.with_deep(deep, share), newest.with_deep(deep, share)
        error = auc_error(spam[is_newest], newest.logits)
        alone = auc_error(spam[is_newest], [*map(deep.logit, newest.views)])
        candidates.append(Candidate("starter", error, alone, chosen=True))
    elif arch != "linear":
        # The network trains on the older mail, so only the wide part can score that as unseen.
        archs = DEEP_ARCHS if arch == "auto" else (arch,)
        (deep, share, newest), tried = choose_deep(archs, older.examples, newest, seed, progress)
        candidates += tried

    logits, points = np.empty((2, len(examples)))
    logits[~is_newest], logits[is_newest] = older.logits, newest.logits
    scale = calibrate(logits, spam, weights, lowest_spam_logit=doubt * base.scale.spam_logit)
    points[~is_newest], points[is_newest] = older.points(scale), newest.points(scale)
    info = describe(candidates, spam, points, {"arch": arch, "seed": seed, "base": base.version})
    model = as_stored(Model(wide, PASSAGES, scale, deep, share, info))
    return Fit(model, candidates, examples, points)


def describe(
    candidates: Sequence[Candidate],
    spam: NDArray[np.bool_],
    held_out: NDArray[np.float64],
    settings: dict[str, Any],
) -> dict[str, Any]:
    """A model's account of itself. `held_out` is NaN for mail that was never held out."""
    known = ~np.isnan(held_out)
    confusion = Confusion.count(spam[known], held_out[known] >= SPAM_POINTS)
    return {
        "arch": next(candidate.arch for candidate in candidates if candidate.chosen),
        "settings": settings,
        "counts": {"ham": int((~spam).sum()), "spam": int(spam.sum())},
        "validation": {"auc_error": auc_error(spam[known], held_out[known]), **asdict(confusion)},
        "candidates": [asdict(candidate) for candidate in candidates],
    }


def _fit_and_validate(
    examples: Sequence[Example], prior: Weights, bayes: float, folds: NDArray[np.int64]
) -> tuple[Weights, HeldOut]:
    """The matrix lives only as long as this call, since TensorFlow needs the memory next."""
    spam, weights = classes_and_weights(examples)
    messages = [example.features for example in examples]
    design, results = Design(messages), results_in(messages)

    def fit_without(unseen: NDArray[np.bool_]) -> Weights:
        fitted = fit_wide(design, spam, weights * ~unseen, prior, bayes=bayes)
        fitted[RESULT_BUCKETS] = fit_results(results, spam, weights * ~unseen)
        return fitted

    held_out = cross_validate(examples, folds, fit_without, PASSAGES)
    return fit_without(np.zeros(len(spam), bool)), held_out


def _folds(spam: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The last fold is each class's newest mail. The others take turns at runs of the rest."""
    folds = np.empty(len(spam), np.int64)
    for side in (spam, ~spam):
        age = np.arange(side.sum()) / side.sum()
        folds[side] = np.where(
            age < 1 - 1 / FOLDS, (age * RUNS).astype(int) % (FOLDS - 1), FOLDS - 1
        )
    return folds
