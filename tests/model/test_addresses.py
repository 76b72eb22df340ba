"""The address parser, on fields made from the grammar of RFC 5322 and on junk."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from spam_model.addressing.addresses import all_addresses, first_mailbox

GAPS = ["", "", " ", "  ", "(c)", ' (a "b) ', "((x@y.example), <z>)", "(\\()", "(\\\\)"]
NAMES = ["", "Ann", "A. Lee", '"Lee, (A"', '"<x@y.example>"', '"\\"\\\\"', "=?utf-8?q?=C3=A9?="]
ROUTES = [[], [], ["@", "r.example", ":"], [",", "@", "r.example", ",", "@", "[192.0.2.1]", ":"]]
WORDS = ["ann", "O'Lee", "a+b=c", "é", "7"]
JUNK = [*'()<>"\\@,;:.[] é\0', "a", "b.org", "=?utf-8?q?", "?="]


def dotted(words):
    return [token for word in words for token in (".", word)][1:]


def mailbox(rng):
    """The tokens of a mailbox, and the address that they spell."""
    local = rng.choices(WORDS, k=rng.randint(1, 3))
    host = [*rng.choices(["Mail", "a-b", "bücher"], k=rng.randint(1, 2)), "org"]
    written = [rng.choice([word, f'"{word}"']) for word in local]
    tokens = [*dotted(written), "@", *dotted(host)]
    if rng.random() < 0.7:
        tokens = [rng.choice(NAMES), "<", *rng.choice(ROUTES), *tokens, ">"]
    return tokens, f"{'.'.join(local)}@{'.'.join(host)}".lower()


def test_every_legal_field_gives_exactly_its_addresses():
    rng = random.Random(5322)
    for _ in range(3000):
        tokens, expected = [], []
        for _ in range(rng.randint(1, 3)):
            written, address = mailbox(rng)
            tokens += ["team", ":", *written, ";"] if rng.random() < 0.2 else written
            tokens += [","] * rng.randint(1, 2)
            expected.append(address)
        gaps = rng.choice([GAPS, [""]])
        value = "".join(token + rng.choice(gaps) for token in tokens[:-1])
        assert all_addresses(value) == tuple(dict.fromkeys(expected)), value
        assert first_mailbox(value).address == expected[0], value


@settings(derandomize=True, max_examples=500)
@given(st.lists(st.sampled_from(JUNK), max_size=25).map("".join))
def test_junk_gives_text_and_the_sender_is_among_the_addresses(value):
    name, address = first_mailbox(value)
    "".join([name, *all_addresses(value)]).encode()
    assert address in ("", *all_addresses(value)[:1])


def test_a_comment_that_forces_the_full_parser_changes_nothing():
    for name in NAMES:
        value = f"{name} <Ann.Lee+x@Mail.example.org>"
        assert first_mailbox(value) == first_mailbox(value + " ()")
