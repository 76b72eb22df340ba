"""The starter's builder, on small made-up corpora and a small made-up encoder."""

import json
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import save_file

from spam_model.features.evidence import EVIDENCE
from spam_model.features.extraction import RANGES, extract
from spam_model.features.tokens import tokenize
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail, read_text
from spam_model.training.dataset import Example
from spam_model.training.evidence_weights import MOST_GROWTH, fit_evidence
from spam_model.training.labelled import ClassLabel
from starter import distillation
from starter.builder import build
from starter.distillation import bundled_embedding, distil
from starter.encoder import Encoder
from starter.training_mail import Sample, gather
from tests.support.sorted_mail import message

WIDTH = 8
PIECES = ["<s>", "<pad>", "</s>", "▁the", "▁Money", "▁money", "ing", "▁42", "密码", "▁garden"]


@pytest.fixture
def encoder(tmp_path):
    shapes = {
        "embeddings.word_embeddings.weight": (len(PIECES), WIDTH),
        "embeddings.position_embeddings.weight": (3, WIDTH),
        "embeddings.token_type_embeddings.weight": (1, WIDTH),
    }
    layer = "encoder.layer.0"
    dense = [f"attention.self.{name}" for name in ("query", "key", "value")]
    for name in (*dense, "attention.output.dense", "intermediate.dense", "output.dense"):
        shapes |= {f"{layer}.{name}.weight": (WIDTH, WIDTH), f"{layer}.{name}.bias": (WIDTH,)}
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        shapes |= {f"{name}.LayerNorm.{part}": (WIDTH,) for part in ("weight", "bias")}
    random = np.random.default_rng(0)
    weights = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    save_file(weights, tmp_path / "model.safetensors")
    config = {"num_hidden_layers": 1, "num_attention_heads": 2, "layer_norm_eps": 1e-12}
    (tmp_path / "config.json").write_text(json.dumps(config))
    vocabulary = [[piece, -4 if piece == "▁the" else -13] for piece in PIECES]
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return Encoder(tmp_path)


def test_the_table_has_whole_words_and_shortens_common_ones(encoder, monkeypatch):
    monkeypatch.setattr(distillation, "DIMENSIONS", 3)
    table = distil(encoder)

    def lengths(text):
        return np.linalg.norm(table.vectors[table.rows(tokenize(text))], axis=1).tolist()

    assert len(table.keys) == 1 + len(["the", "money", "密码", "garden"])
    assert lengths("ing 42") == []
    assert min(lengths("MONEY garden 密码")) > 50 > 5 > max(lengths("the"))


def showing(*names):
    return replace(extract(read_text("")), evidence=list(names))


def fitted(in_spam, in_ham):
    """Each is a list of the evidence of each message. The text says nothing."""
    messages = [showing(*names) for names in in_spam + in_ham]
    spam = np.arange(len(messages)) < len(in_spam)
    text = np.random.default_rng(0).normal(2.0 * spam - 1, 1.5)
    return fit_evidence(messages, text, spam, np.ones(len(spam)))


def test_evidence_that_wanted_mail_shows_as_often_loses_weight():
    mail = [["FROM_RANDOM"], []] * 500
    assert fitted(mail, mail)["FROM_RANDOM"] < EVIDENCE["FROM_RANDOM"].prior / 3


def test_pieces_that_fire_together_share_their_weight():
    def weight(*names):
        return fitted([names, ()] * 500, [names, *[()] * 4] * 200)["FROM_RANDOM"]

    assert weight("FROM_RANDOM", "NAME_DECORATED") < weight("FROM_RANDOM") - 0.2


def test_no_corpus_makes_evidence_decisive_or_a_forgeable_piece_stronger():
    weights = fitted([["FROM_FREE_MAIL"]] * 1000, [["IN_THREAD"]] * 1000)
    assert weights["IN_THREAD"] == EVIDENCE["IN_THREAD"].prior
    assert weights["FROM_FREE_MAIL"] <= MOST_GROWTH * EVIDENCE["FROM_FREE_MAIL"].prior + 0.06


def samples(poisoned=""):
    """Three sources of each class, and mail that is only trained on."""
    for number in range(240):
        spam = number % 2 == 1
        group = f"{'spam' if spam else 'ham'}{number % 6}" if number >= 60 else ""
        features = extract(read_mail(message(spam or group == poisoned != "", number)))
        yield Sample(Example(ClassLabel(spam, source=group), features), "recent", group)


def test_a_source_has_no_say_in_the_threshold_that_it_is_counted_at():
    embedding = bundled_embedding()
    model, held_out = build([*samples()], embedding)
    spam = [label.spam for label, _ in held_out.examples]
    assert (held_out.points >= SPAM_POINTS).tolist() == spam
    assert not model.weights[RANGES["headers"]].any()

    model, held_out = build([*samples(poisoned="ham2")], embedding)
    own = [label.source == "ham2" for label, _ in held_out.examples]
    assert (held_out.points[own] >= SPAM_POINTS).all()
    assert held_out.only(own).models[0].scale.spam_logit < model.scale.spam_logit


def test_written_mail_is_read_without_headers_and_is_never_held_out(tmp_path):
    written = gather(tmp_path, None)
    assert len(written) > 5000
    assert not any(sample.group or sample.example.features.headers for sample in written)
    assert not any("<td" in sample.example.features.tokens.text for sample in written)
