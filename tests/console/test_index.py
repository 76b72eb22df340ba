"""The index against a plain search of the same rows, and as the store changes beneath it."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.console.index import blocks as blocks_module
from milter.console.index.blocks import Blocks
from milter.console.index.columns import Column, searchable
from milter.console.index.hits import VERDICT, find, id_hashes, times_of
from milter.console.index.query import Query, terms_of
from milter.console.index.tallies import rule_hits, traffic
from milter.console.scope import Scope
from milter.pipeline.verdict import Action
from spam_model.errors import PostsiftError
from spam_model.store.history.schema import HISTORY_FILE, HistoryRow
from spam_model.store.quarantine.messages import KeptMessage
from tests.support.store import store_at

NOW = time.time()
HOSTS = ("example.org", "sub.example.org", "notexample.org", "other.example")
SCOPES = (Scope(), Scope(("example.org",)), Scope(("other.example", "sub.example.org")))
TEXT = st.text("abÄßİ.\n\0 ", max_size=6)


def made_up(chance, count, oldest=5000):
    def address():
        return f"{chance.choice(['ann', 'Bob', 'kim'])}@{chance.choice(HOSTS)}"

    return [
        HistoryRow(
            *(
                NOW - chance.randrange(oldest) * 60,
                f"{chance.getrandbits(48):012X}",
                "Q1",
                "milter",
            ),
            *(f"192.0.2.{chance.randrange(9)}", address(), address()),
            "\n".join(address() for _ in range(chance.randrange(3))),
            *(
                chance.choice([None, 1.5, 7.0]),
                chance.choice(list(Action)).value,
                "score",
                "",
                "",
                "",
            ),
            login=address() if chance.random() < 0.2 else "",
            subject=chance.choice(["", "Straße 1", "СЧЁТ за май"]),
        )
        for _ in range(count)
    ]


@pytest.fixture
def store(tmp_path, database, monkeypatch):
    monkeypatch.setattr(blocks_module, "BLOCK_ROWS", 16)
    return store_at(tmp_path)


def indexed(store):
    blocks = Blocks(store.history.timeline())
    blocks.reconcile()
    return blocks


def found(blocks, query):
    return Counter(find(blocks, query, VERDICT).hits["id"].tolist())


def ids(rows):
    return Counter(id_hashes([row.id for row in rows]).tolist())


@given(st.lists(TEXT, max_size=8), TEXT.filter(bool))
def test_a_column_finds_what_a_plain_search_does(values, term):
    expected = [searchable(term) in searchable(value) for value in values]
    assert Column(values).matching(searchable(term)).tolist() == expected


@given(st.text(max_size=39))
def test_any_text_is_a_search(text):
    assert all(all(term.spellings) and term.spellings for term in terms_of(text))


@pytest.mark.parametrize(
    ("pasted", "plain"),
    [
        ("Ann Lee <Ann@Example.org>", "ann@example.org"),
        ("mailto:ann@example.org,", "ann@example.org"),
        ("id=5C1D", "5c1d"),
        ("550 5.7.1 Refused. Tell postmaster id 5C1D0A7E93B2", "5C1D0A7E93B2"),
        ("4AB12:", "4AB12"),
        ("From: <ann@example.org>", "from:ann@example.org"),
        ("*@example.org", "@example.org"),
        ("“a  b”", '"a b"'),
    ],
)
def test_a_search_may_be_pasted(pasted, plain):
    assert terms_of(pasted) == terms_of(plain)


def test_a_search_has_limits():
    for text in ("a" * 501, "a " * 21):
        with pytest.raises(PostsiftError, match="at most"):
            terms_of(text)


def test_it_finds_and_counts_what_each_scope_sees(store):
    store.history.add(rows := made_up(random.Random(1), 300), None)
    blocks = indexed(store)
    for scope in SCOPES:
        seen = list(filter(scope.sees, rows))

        def texts(row, scope=scope):
            login = row.login * scope.has_sent(row)
            own = (row.sender, row.author, row.client, row.subject, login, *scope.recipients(row))
            return "\n".join(own).casefold()

        for words in ("", "bob@", "kim@other", "STRASSE", "счёт ann@sub", "2.7 notex", "nothing"):
            expected = [
                row for row in seen if all(w in texts(row) for w in words.casefold().split())
            ]
            assert found(blocks, Query(scope, terms_of(words))) == ids(expected), (scope, words)
        for row in rows[:20]:
            assert found(blocks, Query(scope, terms_of(row.id.lower()))) == ids(
                [row] * (row in seen)
            )
        query = Query(scope, since=NOW - 99_000, actions=[Action.TAG], min_score=2)
        expected = [r for r in seen if r.time >= query.since and (r.action, r.score) == ("tag", 7)]
        assert found(blocks, query) == ids(expected)
        incoming = [row for row in seen if not (row.login and scope.has_sent(row))]
        counted = traffic(blocks, Query(scope), [0, NOW - 99_000, NOW + 1])
        assert {a: sum(n) for a, n in counted.by_action.items()} == Counter(
            r.action for r in incoming
        )
        assert counted.outgoing == len(seen) - len(incoming)
        senders = Counter(row.author.partition("@")[2] for row in incoming)
        assert {each.domain: each.messages for each in counted.senders} == senders


def test_it_follows_new_late_and_expired_rows_and_erased_subjects(store):
    chance, blocks, query = random.Random(2), indexed(store), Query(Scope())

    def is_true():
        with_subjects = found(blocks, query._replace(terms=terms_of("straße")))
        expected = ids(store.history.find(9999)), ids(store.history.find(9999, subject="e 1"))
        return (found(blocks, query), with_subjects) == expected

    for oldest in (5000, 1, 5000):  # with 1, all have the same time
        store.history.add(made_up(chance, 60, oldest), None)
        blocks.reconcile()
        assert is_true()
    store.history.add([row._replace(time=NOW + 1) for row in made_up(chance, 3)], None)
    blocks.catch_up()
    assert is_true()
    for days, subjects_since in ((None, NOW - 9000), (2, 0), (1e-9, 0)):
        store.history.add([], days, subjects_since)
        blocks.reconcile()
        assert is_true()
    assert len(blocks.all) <= 2


def test_it_sees_a_row_come_as_another_goes(store):
    old, new = made_up(random.Random(4), 2)
    store.history.add([old._replace(time=NOW - 200_000, subject="")], None)
    blocks = indexed(store)
    store.history.add([new._replace(time=NOW, subject="")], 1)
    blocks.catch_up()
    assert found(blocks, Query(Scope())) == ids([new])


def test_it_holds_only_the_newest_of_too_many_rows(store, monkeypatch):
    monkeypatch.setattr(blocks_module, "MAX_ROWS", 50)
    blocks = indexed(store)
    for start in (0, 70):
        rows = made_up(random.Random(start), 70)
        store.history.add([r._replace(time=NOW + start + n) for n, r in enumerate(rows)], None)
        blocks.reconcile()
        assert found(blocks, Query(Scope())) == ids(store.history.find(51)) and blocks.start


def test_while_it_is_first_read_only_what_needs_older_rows_waits(store):
    store.history.add(rows := made_up(random.Random(5), 300, oldest=20_000), None)
    newest, oldest = store.history.find(1)[0], min(rows, key=lambda row: row.time)
    blocks, query = Blocks(store.history.timeline()), Query(Scope())
    blocks.begin()
    assert blocks.is_filling and find(blocks, query, VERDICT, 10).hits["time"][0] == newest.time
    recent = query._replace(since=blocks.start)
    assert found(blocks, recent) == ids(store.history.find(999, since=blocks.start))
    assert times_of(blocks, newest.id) == [newest.time]
    with ThreadPoolExecutor(3) as pages:
        everything = pages.submit(found, blocks, query)
        times = pages.submit(times_of, blocks, oldest.id)
        ended = wait([everything, times, pages.submit(rule_hits, blocks, query)], 0.2).done
        blocks.fill(lambda: False)
    assert not ended and not blocks.start
    assert (everything.result(), times.result()) == (ids(rows), [oldest.time])


def test_nothing_waits_for_a_first_reading_that_has_stopped(store):
    store.history.add(rows := made_up(random.Random(6), 300), None)
    blocks = Blocks(store.history.timeline())
    blocks.begin()
    blocks.fill(lambda: True)
    assert blocks.start and found(blocks, Query(Scope())).total() < len(rows)
    blocks.reconcile()
    assert found(blocks, Query(Scope())) == ids(rows)


@pytest.mark.sqlite
def test_text_that_is_no_utf_8_is_still_found(store):
    (row,) = made_up(random.Random(7), 1)
    row = row._replace(subject="invoice #~#")
    store.history.add([row], None)
    store.quarantine.add([(KeptMessage(row, ["bob"], 1, False), b"x")], 1 << 20)
    for path in store.path.glob("*.sqlite"):
        path.write_bytes(path.read_bytes().replace(b"#~#", b"#\xff#"))
    for timeline in (store.history.timeline(), store.quarantine.timeline()):
        assert [each.subject for each in timeline.outlines((0, NOW + 1))] == ["invoice #\ufffd#"]


@pytest.mark.sqlite
def test_damage_costs_only_its_own_block(store):
    store.history.add(sorted(made_up(random.Random(3), 300), key=lambda row: row.time), None)
    path, victim = store.path / HISTORY_FILE.name, store.history.find(150)[-1].id
    content = bytearray(path.read_bytes())
    page = content.index(victim.encode()) // 4096 * 4096
    content[page : page + 4096] = bytes(4096)
    path.write_bytes(content)
    blocks = indexed(store)
    assert "is damaged" in blocks.damage and 200 < found(blocks, Query(Scope())).total() < 300
