"""Each step of the store's schema, on a file that the code of the format before it made."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from spam_model.errors import PostsiftError
from spam_model.findings import Fact, Finding
from spam_model.learning.learner import Label, Learner
from spam_model.learning.snapshot import Snapshot
from spam_model.model.score import SPAM_POINTS
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from spam_model.store.schema import SCHEMA
from spam_model.store.store_file import FILE_NAME, MAIN_FILE, StoreFile
from tests.learning.letters import campaign, chatter, flagged, letter, missed
from tests.model.test_model_file import stored as stored_model
from tests.support.store import changes_in, sql, store_at

OLDER_FORMATS = range(1, SCHEMA.format)
SHOP = "news@shop.example"


def stored(number, folder):
    shutil.copy(Path(__file__).with_name(f"store-format-{number}.sqlite"), folder / FILE_NAME)
    return store_at(folder)


def layout(store):
    with closing(sqlite3.connect(store.path / FILE_NAME)) as connection:
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()
        return connection.execute(
            "SELECT own.name, own.tbl_name, info.* FROM sqlite_master AS own"
            " LEFT JOIN pragma_table_info(own.name) AS info ORDER BY 1, 3"
        ).fetchall()


def test_a_store_of_format_1_opens(tmp_path):
    store = stored(1, tmp_path)
    assert [(c.user, c.spam, c.raw, c.findings) for c in store.corrections.messages()] == [
        (None, True, missed(), None),
        ("bob@example.test", False, flagged(), None),
    ]
    scorer = Scorer.open(state=store.path)
    assert scorer.score(missed(1)).points >= SPAM_POINTS
    assert scorer.score(flagged(1), user="bob@example.test").points < SPAM_POINTS


def test_a_store_of_format_2_still_tags_and_lifts(tmp_path):
    store = stored(2, tmp_path)
    scorer = Scorer.open(stored_model(2, tmp_path), store)
    probes = [
        (raw, u) for raw in (missed(1), flagged(1), chatter(9)) for u in (None, "x@a.example")
    ]
    tagged = [scorer.score(raw, user=user).points >= SPAM_POINTS for raw, user in probes]
    assert tagged == [False, True, False, False, False, False]
    assert [correction.findings for correction in store.corrections.messages()] == [None] * 5


def test_a_store_of_format_3_is_fitted_again_though_its_model_is_the_same(tmp_path):
    store = stored(3, tmp_path)
    scorer = Scorer.open(stored_model(2, tmp_path), store)

    def reasons(raw):
        return {reason.name for reason in scorer.score(raw).reasons}

    assert "LEARNED" in reasons(campaign(0, 1)) and "LEARNED" not in reasons(campaign(9))
    assert store.corrections.quorum() == 3
    assert scorer.score(missed(1), user="x@a.example").points < SPAM_POINTS
    # The wanted message's link went through a redirect, which is now taken off.
    marks = {each.author: each.marks for each in changes_in(store).corrections}
    assert marks["news@draw.example"] == "example.net"


def test_a_store_of_format_4_gives_its_users_their_choices(tmp_path, starter_model):
    store = stored(4, tmp_path)
    Learner(store, starter_model).learn([chatter(1)], Label.SPAM, "ann")  # before any `catch_up`
    Scorer(starter_model, store)
    choices = Snapshot().after(changes_in(store)).choices
    signed = (Finding(Fact.DKIM_PASS),)
    for raw, findings, spam in ((letter("Hi", sender=SHOP), (), True), (flagged(1), signed, False)):
        bobs, anns = choices.of(read_mail(raw), findings, ["bob@example.test", "ann"])
        assert bobs.spam == spam and anns is None
    assert store.corrections.quorum() == 3


def test_a_store_of_format_5_gets_the_probes_that_a_new_one_has(tmp_path, starter_model):
    old, new = stored(5, tmp_path), store_at(tmp_path / "new")
    learner = Learner(new, starter_model)
    for each in old.corrections.messages():
        learner.learn([each.raw], Label.SPAM if each.spam else Label.HAM, each.user)
    probes = [sql(each, MAIN_FILE, "SELECT * FROM probes") for each in (old, new)]
    assert probes[0] == probes[1] != []
    Learner(old, starter_model).learn([missed(1)], Label.SPAM, "bob@a.example")
    assert old.corrections.newest(1)[0].audience == "+a.example"


@pytest.mark.parametrize("number", OLDER_FORMATS)
def test_a_migrated_store_is_laid_out_as_a_new_one_and_forgets(tmp_path, starter_model, number):
    old, new = stored(number, tmp_path), store_at(tmp_path / "new")
    scorer = Scorer(starter_model, old)
    new.check_writable()
    assert layout(old) == layout(new)
    assert Learner(old, starter_model).learn([flagged()], Label.FORGET)[0].changed
    scorer.refresh()
    assert scorer.score(flagged(), user="bob@example.test").points >= SPAM_POINTS
    assert b"lottery.invalid" not in (tmp_path / FILE_NAME).read_bytes()


@pytest.mark.parametrize("number", OLDER_FORMATS)
def test_a_step_that_fails_leaves_the_file_as_it_was(tmp_path, number):
    stored(number, tmp_path)
    before = (tmp_path / FILE_NAME).read_bytes()
    broken = MAIN_FILE._replace(schema=SCHEMA._replace(steps=(*SCHEMA.steps, "not SQL")))
    with pytest.raises(PostsiftError), StoreFile(tmp_path, 1, broken).reading():
        pass
    assert (tmp_path / FILE_NAME).read_bytes() == before
