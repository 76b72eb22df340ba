import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from spam_model.features.extraction import extract
from spam_model.model.file import STARTER, load_model
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail, read_text
from spam_model.training.calibration import FLAGGED_AT_SPAM, rarely_reached
from spam_model.training.dataset import Example
from spam_model.training.fit import SEQUENCE_ARCHS, fit
from spam_model.training.labelled import ClassLabel
from spam_model.training.networks import KerasNetwork
from tests.support.sorted_mail import message, sorted_folders


def examples(numbers, spam_every=1):
    return [
        Example(ClassLabel(spam), extract(read_mail(message(spam, number))))
        for number in numbers
        for spam in (False, True)
        if not spam or number % spam_every == 0
    ]


def flagged(model, unseen):
    return [model.score(example.features).points >= SPAM_POINTS for example in unseen]


def test_ten_messages_a_class_build_on_the_starter():
    starter, unseen = load_model(STARTER), examples(range(500, 520))
    model = fit(examples(range(10)), base=starter).model
    assert np.array_equal(model.deep.centres, starter.deep.centres)
    assert not np.allclose(model.deep.output, starter.deep.output)
    assert flagged(model, unseen) == [example.label.spam for example in unseen]


def test_a_rare_class_is_still_caught():
    model = fit(examples(range(400), spam_every=40), base=load_model(STARTER), arch="linear").model
    unseen = examples(range(500, 520))
    assert model.deep is None
    assert flagged(model, unseen) == [example.label.spam for example in unseen]


def test_a_network_that_was_trained_on_bare_texts_is_served_no_headers():
    texts = [
        Example(each.label, extract(read_text(each.features.tokens.text)))
        for each in examples(range(12))
    ]
    deep = fit(texts, base=load_model(STARTER), arch="lstm").model.deep
    mail = read_mail(message(True, 500))
    assert deep.logit(extract(mail)) == deep.logit(extract(replace(mail, headers={})))


@pytest.mark.parametrize("arch", SEQUENCE_ARCHS)
def test_the_exported_network_gives_what_keras_gave(arch):
    network = KerasNetwork(arch, examples(range(12)), seed=0, headers=True)
    network.catch_up(examples(range(12)))
    unseen = [example.features for example in examples(range(500, 503))]
    served = network.export(gain=2.0, offset=1.0)
    logits = network.logits(unseen)
    assert [served.logit(features) for features in unseen] == pytest.approx(
        2 * logits + 1, abs=1e-3
    )
    assert logits[1::2].min() > logits[::2].max()


def test_two_runs_write_the_same_file_and_no_noise(tmp_path):
    command = [sys.executable, "-m", "milter.cli", "train", "--arch", "bilstm"]
    command += sorted_folders(tmp_path, range(12))
    runs = [
        subprocess.Popen([*command, "--out", tmp_path / name], stderr=subprocess.PIPE, text=True)
        for name in ("a", "b")
    ]
    for run in runs:
        steps = run.communicate()[1].splitlines()
        assert run.returncode == 0
        assert all(step.startswith(("Training the", "Finishing the")) for step in steps), steps
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("count", [10, 50, 500, 5000])
def test_thresholds_flag_little_wanted_mail_on_average(count):
    random = np.random.default_rng(count)
    unseen = np.sort(random.logistic(-6, 1.2, 200_000))
    samples = (random.choice(unseen, count) for _ in range(2000))
    thresholds = [rarely_reached(sample, FLAGGED_AT_SPAM) for sample in samples]
    assert 0.0005 < 1 - unseen.searchsorted(thresholds).mean() / len(unseen) < 0.005
