import gzip
import random
from pathlib import Path

import pytest

from spam_model import model_file
from spam_model.errors import PostsiftError
from spam_model.features import extract
from spam_model.model_file import STARTER, load_model, save_model
from spam_model.reading import read_mail
from spam_model.scorer import Scorer

MESSAGE = b"""From: Prize Desk <desk@example.top>
To: bob@example.org
Subject: Claim your prize
Message-ID: <1.a@example.top>
Content-Type: text/html

<p>Dear winner, claim your 1,000,000 dollars <a href="http://192.0.2.1/">now</a>!</p>
"""


def test_a_format_1_file_opens_and_scores_as_it_did(tmp_path):
    """If this fails, stored models have changed their meaning: raise FORMAT and migrate."""
    path = tmp_path / "model"
    path.write_bytes(gzip.decompress(Path(__file__).with_name("format-1.model.gz").read_bytes()))
    model = load_model(path)
    assert model.info["format"] == 1
    assert model.info["counts"] == {"ham": 10, "spam": 10}
    assert model.deep is not None
    assert model.score(extract(read_mail(MESSAGE))).points == pytest.approx(6.150, abs=1e-3)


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
        patch.setattr(model_file, "FORMAT", model_file.FORMAT + 1)
        save_model(model, tmp_path / "model")
    with pytest.raises(PostsiftError, match="Upgrade postsift"):
        load_model(tmp_path / "model")


def test_a_network_that_cannot_be_loaded_is_named(tmp_path):
    model = load_model(STARTER)
    model.deep.graph = b"not a graph"
    save_model(model, tmp_path / "model")
    with pytest.raises(PostsiftError, match="Upgrade onnxruntime"):
        Scorer.open(tmp_path / "model").warm_up()
