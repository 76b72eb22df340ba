"""Tries the networks that read words in order on the newest mail, and keeps one that wins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spam_model.model.network import Network
from spam_model.training.dataset import Example, classes_and_weights
from spam_model.training.held_out import HeldOut
from spam_model.training.measures import auc_error

if TYPE_CHECKING:
    from spam_model.training.networks import KerasNetwork

Logits = NDArray[np.float64]

DEEP_SHARES = (0.1, 0.2, 0.3)
CLEAR_WIN_DEVIATIONS = 3.0
"""More than the usual 2, since the same mail has chosen the network's epoch and its share."""


@dataclass
class Candidate:
    """One row of the comparison. Errors are 1−AUC in percent."""

    arch: str
    auc_error: float
    alone_auc_error: float
    history: dict[str, list[float]] = field(default_factory=dict)
    layers: list[tuple[str, str, int]] = field(default_factory=list)
    chosen: bool = False


class Choice(NamedTuple):
    network: Network
    share: float
    validated: Network
    """The same from before it trained on the newest mail."""


class _Trial(NamedTuple):
    network: "KerasNetwork"
    gain: float
    offset: float
    share: float
    validated: Network
    logits: Logits
    candidate: Candidate


def choose_network(
    archs: Sequence[str],
    older: Sequence[Example],
    newest: HeldOut,
    must_win: bool,
    seed: int,
    progress: Callable[[str], None],
) -> tuple[Choice | None, list[Candidate]]:
    """`archs` are cheapest first; a dearer one has to win by more than chance.

    With `must_win`, so has the first, against the models in `newest` as they are.
    """
    from spam_model.training.networks import KerasNetwork  # TensorFlow takes seconds to import

    spam, _ = classes_and_weights(newest.examples)
    # Header labels share the words' embeddings, so untrained ones would be read as chance words.
    headers = 2 * sum(bool(example.features.headers) for example in older) >= len(older)
    wide, trials = newest.changed(deep=None), []
    for arch in archs:
        progress(f"Training the {arch} network")
        network = KerasNetwork(arch, older, seed, headers)
        network.train(newest.as_judged())
        alone = network.logits(newest.views)
        gain, offset = _align(alone, wide.logits)
        deep = network.export(gain, offset)
        joined = {share: wide.changed(deep=deep, deep_share=share) for share in DEEP_SHARES}
        error, share = min((auc_error(spam, each.logits), share) for share, each in joined.items())
        row = Candidate(arch, error, auc_error(spam, alone), network.history, network.layers())
        trials.append(_Trial(network, gain, offset, share, deep, joined[share].logits, row))

    rows = [trial.candidate for trial in trials]
    best = None if must_win else trials[0]
    for trial in trials:
        if _clearly_better(spam, trial.logits, (best or newest).logits):
            best = trial
    if best is None:
        return None, rows
    best.candidate.chosen = True
    progress(f"Finishing the {best.network.arch} network on all the mail")
    best.network.catch_up([*older, *newest.as_judged()])
    return Choice(best.network.export(best.gain, best.offset), best.share, best.validated), rows


def _align(deep: Logits, wide: Logits) -> tuple[float, float]:
    """The gain and offset that give the deep logits the wide ones' mean and spread."""
    gain = wide.std() / max(deep.std(), 0.1)
    return float(gain), float(wide.mean() - gain * deep.mean())


def _clearly_better(spam: NDArray[np.bool_], new: Logits, old: Logits) -> bool:
    """DeLong's paired test of two AUCs."""

    def ranks(logits: Logits, side: NDArray[np.bool_]) -> Logits:
        return np.sort(logits[~side]).searchsorted(logits[side]) / np.count_nonzero(~side)

    of_spam, of_ham = (ranks(new, side) - ranks(old, side) for side in (spam, ~spam))
    deviation = np.sqrt(of_spam.var() / len(of_spam) + of_ham.var() / len(of_ham))
    return bool(of_spam.mean() > CLEAR_WIN_DEVIATIONS * deviation)
