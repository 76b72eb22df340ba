import gzip
import random
from dataclasses import replace
from pathlib import Path

import pytest

from spam_model.errors import PostsiftError
from spam_model.features.evidence import EVIDENCE, Evidence
from spam_model.features.extraction import BIAS, EVIDENCE_BUCKETS, RANGES, extract
from spam_model.model import file
from spam_model.model.file import STARTER, load_model, save_model
from spam_model.model.network import Network, Window
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.training.evidence_weights import FITTED, MOST_GROWTH

MESSAGE = b"""From: Prize Desk <desk@example.top>
To: bob@example.org
Subject: Claim your prize
Message-ID: <1.a@example.top>
Content-Type: text/html

<p>Dear winner, claim your 1,000,000 dollars <a href="http://192.0.2.1/">now</a>!</p>
"""


def stored(number, folder):
    path = folder / f"format-{number}.model"
    path.write_bytes(gzip.decompress(Path(__file__).with_name(f"{path.name}.gz").read_bytes()))
    return path


def points_as_recorded(model):
    """Without the evidence that came after format 2."""
    features = extract(read_mail(MESSAGE))
    features.evidence.remove("THROWAWAY_ENDING")
    return model.score(features).points


def test_a_format_1_file_opens_and_scores_as_it_did(tmp_path):
    """If this fails, stored models have changed their meaning: add a format, with its step."""
    model = load_model(stored(1, tmp_path))
    assert model.version == "7f0e4cbd"
    assert model.info["format"] == 1
    assert model.info["counts"] == {"ham": 10, "spam": 10}
    assert model.deep is not None
    assert points_as_recorded(model) == pytest.approx(6.150, abs=1e-3)


def test_a_format_2_file_opens_and_scores_as_it_did(tmp_path):
    model = load_model(stored(2, tmp_path))
    assert (model.info["format"], model.version) == (2, "da719293")
    assert points_as_recorded(model) == pytest.approx(6.302, abs=1e-3)


def test_a_format_3_file_opens_and_scores_as_it_did(tmp_path):
    model, features = load_model(stored(3, tmp_path)), extract(read_mail(MESSAGE))
    assert (model.info["format"], model.version) == (3, "f64466a8")
    assert model.deep.logit(features) == pytest.approx(0.421, abs=1e-3)
    assert points_as_recorded(model) == pytest.approx(8.584, abs=1e-3)


def test_a_format_1_file_has_priors_for_the_evidence_that_it_does_not_know(tmp_path):
    weights = load_model(stored(1, tmp_path)).weights
    names = list(EVIDENCE)
    later = names[names.index("DMARC_FAIL") + 1 :]
    assert "LIMIT_PADDING" in later
    assert [weights[EVIDENCE_BUCKETS[name]] for name in later] == pytest.approx(
        [EVIDENCE[name].prior for name in later]
    )
    assert weights[EVIDENCE_BUCKETS["DMARC_FAIL"]] < EVIDENCE["DMARC_FAIL"].prior


@pytest.mark.parametrize("number", [1, 2])
def test_evidence_that_is_added_later_gets_its_prior(tmp_path, monkeypatch, number):
    before, bucket = load_model(stored(number, tmp_path)), BIAS + len(EVIDENCE) + 1
    assert bucket < RANGES["evidence"].stop
    monkeypatch.setitem(EVIDENCE, "LATER", Evidence(1.25, ""))
    monkeypatch.setitem(EVIDENCE_BUCKETS, "LATER", bucket)
    after = load_model(stored(number, tmp_path))
    assert after.version == before.version
    assert (after.weights != before.weights).nonzero()[0].tolist() == [bucket]
    assert after.weights[bucket] == 1.25


def test_the_starters_evidence_stays_near_its_priors():
    weights = load_model(STARTER).weights
    for name, (prior, _) in EVIDENCE.items():
        weight = weights[EVIDENCE_BUCKETS[name]]
        if name in FITTED:
            assert 0 <= weight <= MOST_GROWTH * prior + 0.06, name
        else:
            assert weight == pytest.approx(prior, abs=0.01), name


def test_a_migrated_model_scores_the_same_once_saved(tmp_path):
    model, features = load_model(stored(1, tmp_path)), extract(read_mail(MESSAGE))
    save_model(model, tmp_path / "copy")
    assert load_model(tmp_path / "copy").score(features) == model.score(features)
    assert replace(model, structure_in_style=False).score(features) != model.score(features)


def test_saving_a_loaded_model_gives_the_same_bytes(tmp_path):
    save_model(load_model(STARTER), tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == STARTER.read_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


@pytest.mark.parametrize("seed", range(8))
def test_a_cut_or_altered_file_is_refused(tmp_path, seed):
    content = bytearray(STARTER.read_bytes())
    # Not among the numbers of the JSON, where another last digit may mean the same float.
    place = random.Random(seed).randrange(content.index(b"scale") if seed < 4 else len(content))
    if seed % 2:
        del content[place:]
    else:
        content[place] ^= 0x01
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(PostsiftError, match="model: "):
        load_model(tmp_path / "model")


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    model = load_model(STARTER)
    with monkeypatch.context() as patch:
        patch.setattr(file, "FORMAT", file.FORMAT + 1)
        save_model(model, tmp_path / "model")
    with pytest.raises(PostsiftError, match="Upgrade postsift"):
        load_model(tmp_path / "model")


def test_a_network_that_cannot_be_loaded_is_named(tmp_path):
    model = load_model(STARTER)
    model.deep = Network(b"not a graph", Window(200, True))
    save_model(model, tmp_path / "model")
    with pytest.raises(PostsiftError, match="Upgrade onnxruntime"):
        Scorer.open(tmp_path / "model").warm_up()
