import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from spam_model.training.measures import Confusion, auc_error, missed_at, roc_curve

# Few distinct scores, so that ties are common.
scored_mail = st.lists(st.tuples(st.booleans(), st.integers(-3, 3))).map(
    lambda rows: tuple(zip((False, 0), (True, 1), *rows, strict=True))
)


@given(scored_mail)
def test_ranking_measures_agree_with_scikit_learn(mail):
    spam, scores = mail
    assert auc_error(spam, scores) == pytest.approx(
        100 * (1 - reference.roc_auc_score(spam, scores))
    )
    flagged, caught, _ = reference.roc_curve(spam, scores, drop_intermediate=False)
    assert list(roc_curve(spam, scores)) == [pytest.approx(flagged), pytest.approx(caught)]
    assert missed_at(spam, scores, 0.25) == pytest.approx(100 * (1 - caught[flagged <= 0.25][-1]))


@given(scored_mail)
def test_threshold_measures_agree_with_scikit_learn(mail):
    spam, scores = mail
    flagged = [score >= 1 for score in scores]
    confusion = Confusion.count(spam, flagged)
    assert confusion.accuracy == pytest.approx(reference.accuracy_score(spam, flagged))
    assert confusion.precision == pytest.approx(reference.precision_score(spam, flagged))
    assert confusion.recall == pytest.approx(reference.recall_score(spam, flagged))
    assert confusion.f1 == pytest.approx(reference.f1_score(spam, flagged))


def test_one_class_has_no_ranking():
    assert math.isnan(auc_error([True, True], [1, 2]))
    assert math.isnan(missed_at([True, True], [1, 2], 0.01))
    assert math.isnan(missed_at([False, False], [1, 2], 0.01))
