"""Trains a model: the wide part and the Dense network from the starter's weights, and the scale.

Every message is scored by parts that have not seen it, which places the thresholds. The newest
fifth of each class also stops and compares the other networks. The fit learns each message's usual
form, while the held-out scores are the daemon's, of the worse form.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spam_model.features.extraction import BIAS, EVIDENCE_BUCKETS, RANGES
from spam_model.model.classifier import Model
from spam_model.model.deep import MAX_SHARE
from spam_model.model.dense import Dense
from spam_model.model.file import as_stored
from spam_model.model.score import SPAM_POINTS
from spam_model.training import dense
from spam_model.training.calibration import calibrate, passage_limit, trusted_ham
from spam_model.training.candidates import Candidate, choose_network
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.evaluation import Prediction
from spam_model.training.held_out import UNCALIBRATED, HeldOut, cross_validate
from spam_model.training.linear import Design, fit_wide
from spam_model.training.measures import Confusion, auc_error
from spam_model.training.verifier_weights import RESULT_BUCKETS, fit_results, results_in

FOLDS = 5
RUNS = 50
"""Runs keep a thread or a campaign together. Longer ones would hide whole kinds of mail."""
SEQUENCE_ARCHS = ("lstm", "bilstm")
DEEP_ARCHS = ("dense", *SEQUENCE_ARCHS)
MIN_SEQUENCE_MESSAGES = 100
"""With fewer of a class, `auto` tries no network that has to learn its words from nothing."""
FEW_MESSAGES = 50
"""With this many of the smaller class, settings are half way from FEW_ to MANY_."""
MANY_STARTER_SHARE = 0.4
"""How much is kept of the starter's weights for text."""
STARTER_ERRORS, FEW_STARTER_SHARES = (1.5, 8.0), (0.8, 0.1)
"""With few messages, that goes by the starter's 1−AUC on them: a poor guide would drown them."""
STARTER_TRIAL_MESSAGES = 500
FEW_EVIDENCE_SHARE, MANY_EVIDENCE_SHARE = 1.0, 0.5
FEW_BAYES_GAIN, MANY_BAYES_GAIN = 0.02, 0.16
FEW_SHARPNESS, MANY_SHARPNESS = 1.5, 3.0
MANY_BIAS_LOGIT = -1.0
FEW_LOWEST_SPAM_LOGIT, MANY_LOWEST_SPAM_LOGIT = 2.5, 1.2
"""5.0 lies no lower, so that mail unlike any training mail, which gets the bias, stays under it."""
FEW_LOWEST_PASSAGE_LIMIT, MANY_LOWEST_PASSAGE_LIMIT = 10.0, 6.0
FEW_DEEP_SHARE, MANY_DEEP_SHARE = MAX_SHARE, 0.1
DENSE_STARTER_SHARE = 0.5
"""How much is kept of the output weights of the starter's Dense network."""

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

    progress("Training the wide part")
    folds = _folds(spam)
    model, held_out = _fit_wide(examples, folds, base, doubt)
    is_newest = folds == FOLDS - 1
    error = auc_error(spam[is_newest], held_out.only(is_newest).logits)
    candidates = [Candidate("linear", error, error)]
    if arch in ("auto", "dense"):
        progress("Training the dense network")
        model, held_out, row = _with_dense(model, held_out, folds, base, doubt)
        candidates.append(row)
    choice, cheaper = None, candidates[-1]
    if arch in SEQUENCE_ARCHS or (arch == "auto" and smaller_class >= MIN_SEQUENCE_MESSAGES):
        archs = SEQUENCE_ARCHS if arch == "auto" else (arch,)
        older, newest = [*compress(examples, ~is_newest)], held_out.only(is_newest)
        choice, tried = choose_network(archs, older, newest, arch == "auto", seed, progress)
        candidates += tried
    cheaper.chosen = not choice
    if choice:
        model = replace(model, deep=choice.network, deep_share=choice.share)
        # The network trained on the older mail, so only the wide part can score that as unseen.
        held_out = held_out.changed(deep=None, deep_share=choice.share)
        held_out.models[is_newest.argmax()].deep = choice.validated  # the newest fold's one model

    logits = held_out.logits
    lowest = _between(FEW_LOWEST_SPAM_LOGIT, MANY_LOWEST_SPAM_LOGIT, doubt)
    scale = calibrate(logits, spam, weights, lowest)
    passed = held_out.only(trusted_ham(spam, weights) & (logits < scale.spam_logit))
    lowest = _between(FEW_LOWEST_PASSAGE_LIMIT, MANY_LOWEST_PASSAGE_LIMIT, doubt)
    limit = passage_limit(passed, max(lowest, scale.spam_logit))
    points = held_out.changed(scale=scale, passage_limit=limit).points
    info = describe(candidates, spam, points, {"arch": arch, "seed": seed, "base": base.version})
    model = replace(model, scale=scale, passage_limit=limit, info=info)
    return Fit(as_stored(model), candidates, examples, points)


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


def _between(few: float, many: float, doubt: float) -> float:
    return doubt * few + (1 - doubt) * many


def _trust_in_starter(base: Model, examples: Sequence[Example]) -> float:
    ham, spam = ([each for each in examples if each.label.spam == side] for side in (False, True))
    trial = ham[-STARTER_TRIAL_MESSAGES:] + spam[-STARTER_TRIAL_MESSAGES:]
    logits = [base.judge(example.features).logit for example in trial]
    error = auc_error([example.label.spam for example in trial], logits)
    return float(np.interp(error, STARTER_ERRORS, FEW_STARTER_SHARES))


def _fit_wide(
    examples: Sequence[Example], folds: NDArray[np.int64], base: Model, doubt: float
) -> tuple[Model, HeldOut]:
    """The matrix lives only as long as this call, since the networks need the memory next."""
    share = _between(_trust_in_starter(base, examples), MANY_STARTER_SHARE, doubt)
    prior, evidence = base.weights * np.float32(share), RANGES["evidence"]
    evidence_share = _between(FEW_EVIDENCE_SHARE, MANY_EVIDENCE_SHARE, doubt)
    prior[evidence] = base.weights[evidence] * evidence_share
    # A site's own mail hardly ever hits a reading limit, so it cannot bear those weights out.
    prior[_LIMITS] = base.weights[_LIMITS]
    prior[RESULT_BUCKETS] = 0  # a verifier's results are fitted apart
    prior[BIAS] = _between(base.weights[BIAS], MANY_BIAS_LOGIT, doubt)
    sharpness = _between(FEW_SHARPNESS, MANY_SHARPNESS, doubt)
    bayes = _between(FEW_BAYES_GAIN, MANY_BAYES_GAIN, doubt)

    spam, weights = classes_and_weights(examples)
    messages = [example.features for example in examples]
    design, results = Design(messages), results_in(messages)

    def fit_without(unseen: NDArray[np.bool_]) -> Model:
        fitted = fit_wide(design, spam, weights * ~unseen, prior, sharpness, bayes=bayes)
        fitted[RESULT_BUCKETS] = fit_results(results, spam, weights * ~unseen)
        return Model(fitted, UNCALIBRATED)

    return fit_without(np.zeros(len(spam), bool)), cross_validate(examples, folds, fit_without)


def _with_dense(
    model: Model, held_out: HeldOut, folds: NDArray[np.int64], base: Model, doubt: float
) -> tuple[Model, HeldOut, Candidate]:
    """The same models, each with a Dense network that has seen the same mail."""
    assert isinstance(base.deep, Dense)  # the starter's
    examples, share = held_out.examples, _between(FEW_DEEP_SHARE, MANY_DEEP_SHARE, doubt)
    spam, weights = classes_and_weights(examples)
    prior = replace(base.deep, output=base.deep.output * DENSE_STARTER_SHARE)
    layer = dense.HiddenLayer(prior, [example.features for example in examples])
    fits = [layer.fit(spam, weights, folds == fold) for fold in range(FOLDS)]
    wide = dict(zip(folds.tolist(), held_out.models, strict=True))
    both = [replace(wide[n], deep=fit.network, deep_share=share) for n, fit in enumerate(fits)]
    held_out = HeldOut(examples, [both[fold] for fold in folds])

    (network, history), is_newest = fits[-1], folds == FOLDS - 1
    newest = held_out.only(is_newest)
    together, alone = newest.logits, [*map(network.logit, newest.views)]
    errors = (auc_error(spam[is_newest], logits) for logits in (together, alone))
    row = Candidate("dense", next(errors), next(errors), history, dense.layers(network))
    finished = layer.fit(spam, weights, np.zeros(len(spam), bool)).network
    return replace(model, deep=finished, deep_share=share), held_out, row


def _folds(spam: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The last fold is each class's newest mail. The others take turns at runs of the rest."""
    folds = np.empty(len(spam), np.int64)
    for side in (spam, ~spam):
        places = np.arange(count := side.sum())
        runs = places * min(RUNS, count) // count
        folds[side] = np.where(places < count - count // FOLDS, runs % (FOLDS - 1), FOLDS - 1)
    return folds
