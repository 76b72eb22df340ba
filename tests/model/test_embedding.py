"""The bundled word vectors, and how words are looked up in them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spam_model.features.tokens import MAX_STEM_LETTERS, MIN_STEM_LETTERS, tokenize
from spam_model.model.embedding import WORDS, slots
from starter.distillation import bundled_embedding

EMBEDDING = bundled_embedding()


def rows(text):
    return EMBEDDING.rows(tokenize(text)).tolist()


def likeness(*texts):
    one, other = (EMBEDDING.direction(EMBEDDING.rows(tokenize(text))) for text in texts)
    return one @ other


@pytest.mark.parametrize(
    "translation",
    [
        "Bitte bestätigen Sie das Passwort für Ihr Konto",
        "Подтвердите пароль вашего аккаунта",
        "请验证您的账户密码",
        "アカウントのパスワードを確認してください",
        "يرجى تأكيد كلمة السر لحسابك",
    ],
)
def test_a_translation_lies_nearer_than_another_topic(translation):
    same = likeness("Please verify the password of your account", translation)
    assert same > likeness("Lunch with grandmother in the garden", translation) + 0.2


def test_an_unknown_word_counts_as_its_longest_known_opening():
    assert rows("passwordqzx") == rows("password") != rows("pass")
    assert rows("qzxqzxqzx") == []


def test_case_order_and_repeats_change_nothing():
    assert rows("Money MONEY garden money") == rows("garden money")


def test_only_the_first_words_are_read():
    assert rows("garden " * WORDS + "money") == rows("garden")


def test_each_word_has_a_slot_of_its_own():
    assert len(set(slots(EMBEDDING.keys[1:]).tolist())) == len(EMBEDDING.keys) - 1
    assert not EMBEDDING.vectors[0].any()


@given(st.text("abcäяж", min_size=MAX_STEM_LETTERS, max_size=15), st.text(max_size=20))
def test_a_stem_has_the_hash_of_the_same_letters_as_a_word(word, before):
    tokens = tokenize(f"{before} {word}")
    (stems,) = tokens.stems(np.array([len(tokens.words) - 1]))
    lengths = range(MIN_STEM_LETTERS, MAX_STEM_LETTERS + 1)
    assert stems.tolist() == [tokenize(word[:length]).words[0] for length in lengths]


@given(st.text(max_size=300))
def test_any_text_has_a_direction_or_none(text):
    known = EMBEDDING.rows(tokenize(text))
    assert 0 not in known and len(set(known.tolist())) == len(known)
    assert round(float(np.linalg.norm(EMBEDDING.direction(known))), 3) in (0, 1)
