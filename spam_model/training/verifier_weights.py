"""Fits the weights of the checks' results, such as DMARC_FAIL, by counting them in each class.

They stay out of the support vector machine. That learns nothing once the text separates the
classes, and it would take "has a result at all" for a sign of one class, though that only tells
when and where a message arrived. So the text has to separate the classes by itself, which also
keeps a spammer from gaining much by a pass.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import EVIDENCE_BUCKETS, Features
from spam_model.findings import AUTHENTICATION, Fact, weighed_facts

RESULTS = [name for name in EVIDENCE if name in Fact.__members__]
RESULT_BUCKETS = [EVIDENCE_BUCKETS[name] for name in RESULTS]
MAX_TIMES_PRIOR = 1.5
"""A weight stays between 0 and this many times its prior. So a pass never counts as spam."""
HALF_WAY_MESSAGES = 20
"""With the support of this many messages, a weight moves half way to what was counted."""
ONE_SIDED_MESSAGES = 5
"""The support that a failure can have though one class has no results. A pass then has none."""


def results_in(messages: Sequence[Features]) -> NDArray[np.bool_]:
    """A row for each message: whether it was checked, and then whether it has each of RESULTS."""
    facts = (weighed_facts(each.findings) for each in messages)
    rows = [[bool(found & AUTHENTICATION), *(n in found for n in RESULTS)] for found in facts]
    return np.array(rows, bool)


def fit_results(
    results: NDArray[np.bool_], spam: NDArray[np.bool_], weights: NDArray[np.float64]
) -> list[float]:
    """The weight of each of RESULTS. A message that was not checked says nothing of them."""
    checked = weights * results[:, 0]
    ham_total, spam_total = checked[~spam].sum(), checked[spam].sum()
    fitted = []
    for name, shown in zip(RESULTS, results.T[1:], strict=True):
        prior = EVIDENCE[name].prior
        in_ham, in_spam = checked[shown & ~spam].sum(), checked[shown & spam].sum()
        if in_ham and in_spam:
            log_ratio = math.log((in_spam / spam_total) / (in_ham / ham_total))
        else:
            log_ratio = math.inf if in_spam else -math.inf
        lowest, highest = sorted((0, MAX_TIMES_PRIOR * prior))
        counted = max(lowest, min(log_ratio, highest))
        comparable = max(min(ham_total, spam_total), ONE_SIDED_MESSAGES if prior > 0 else 0)
        support = min(in_ham + in_spam, comparable)
        fitted.append(float(prior + (counted - prior) * support / (support + HALF_WAY_MESSAGES)))
    return fitted
