"""Names that a sender chooses reach no weight but their own."""

from itertools import product
from string import ascii_lowercase

import pytest

from spam_model.features import labels
from spam_model.features.extraction import RANGES, buckets, extract
from spam_model.features.structure import LABELS
from spam_model.model.file import STARTER, load_model
from spam_model.reading import read_mail
from spam_model.training.dataset import Example
from spam_model.training.fit import fit
from spam_model.training.labelled import ClassLabel
from tests.support.sorted_mail import message

INVENTED = ["x" + "".join(letters) for letters in product(ascii_lowercase, repeat=2)]


def page(*elements, spam=False, number=0):
    head, _, text = message(spam, number).partition(b"\n\n")
    markup = "".join(f"<{name}></{name}>" for name in elements).encode()
    return extract(read_mail(b"%b\n\n%b%b" % (head.replace(b"/plain", b"/html"), text, markup)))


def trained(spam_elements):
    """With elements, they alone tell the classes apart."""
    examples = [
        Example(
            ClassLabel(spam),
            page(*spam_elements * spam, spam=spam and not spam_elements, number=number),
        )
        for number in range(15)
        for spam in (False, True)
    ]
    return fit(examples, base=load_model(STARTER), arch="linear").model


@pytest.mark.parametrize("elements", [["font"], ["header", "u"], INVENTED], ids=len)
def test_the_starter_gives_markup_no_weight(elements):
    starter = load_model(STARTER)
    assert f"html:{elements[0]}" in page(*elements).structure
    assert starter.score(page(*elements)) == starter.score(page())
    assert not starter.weights[RANGES["structure"]].any()


def test_a_trained_model_inherits_no_weight_for_markup():
    model = trained([])
    plain = model.score(page()).points
    for elements in (["font"], INVENTED):
        assert model.score(page(*elements)).points == pytest.approx(plain, abs=0.01)


def test_a_trained_model_weighs_the_elements_that_it_saw_and_explains_them():
    model = trained(["font"])
    score = model.score(page("font"), explain=True)
    assert score.points > model.score(page()).points + 0.05
    assert ("STRUCTURE", "html:font") in [(each.name, each.detail) for each in score.reasons]
    assert sum(reason.points for reason in score.reasons) == pytest.approx(score.points, abs=1e-3)
    assert model.score(page(*INVENTED)).points == pytest.approx(model.score(page("xx")).points)


def test_invented_content_types_share_one_bucket():
    def vector(kind):
        return extract(read_mail(b"Content-Type: %b\n\nabc" % kind)).vector().indices.tolist()

    assert vector(b"application/x-a") == vector(b"model/b") != vector(b"application/pdf")


def test_each_structure_label_and_each_style_label_has_its_own_bucket():
    assert len(set(LABELS)) == len(LABELS) <= RANGES["structure"].stop - RANGES["structure"].start
    texts = [sign * count + "a" * (1000 - count) for sign in "!$A" for count in range(1001)]
    texts += ["a" * (1 << bits >> 1) for bits in range(18)]
    style = {label for text in texts for label in labels.style_labels(text, text).splitlines(True)}
    assert len(set(buckets("style", labels.hash_labels("".join(style))))) == len(style) > 70
