import os
import sqlite3
import stat
import tempfile
import weakref
from contextlib import closing, suppress
from pathlib import Path

import pytest

from spam_model.errors import PostsiftError
from spam_model.learning.learner import Label, Learner
from spam_model.learning.snapshot import Snapshot
from spam_model.model.file import STARTER, load_model
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.store.models import KEPT_VERSIONS
from spam_model.store.schema import SCHEMA
from spam_model.store.store_file import FILE_NAME, MAIN_FILE
from tests.learning.letters import campaign, flagged, missed
from tests.support.store import changes_in, sql, store_at

NOBODY = 65534


def install(store, model):
    store.models.add(model, [], "as good as the last")
    store.models.promote(model.version)
    return model


def test_reading_creates_nothing(store, starter_model):
    Scorer.open(state=store).score(missed())
    Learner(store, starter_model).catch_up()
    assert (store.models.versions(), store.models.held(), list(store.corrections.messages())) == (
        [],
        False,
        [],
    )
    assert not store.path.exists()


@pytest.mark.sqlite
def test_only_the_owner_may_read_the_state(store, learner, another_model):
    learner.learn([missed()], Label.SPAM)
    install(store, another_model(1))
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (store.path, *store.path.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


@pytest.mark.sqlite
def test_a_newer_store_is_refused(store, learner):
    learner.learn([missed()], Label.SPAM)
    with closing(sqlite3.connect(store.path / FILE_NAME)) as connection:
        connection.execute(f"PRAGMA user_version = {SCHEMA.format + 1}")
    with pytest.raises(PostsiftError, match="Upgrade postsift"):
        Scorer.open(state=store)


@pytest.mark.sqlite
def test_a_damaged_store_is_an_error_and_a_running_scorer_keeps_what_it_had(store, learner):
    learner.learn([missed()], Label.SPAM)
    scorer = Scorer.open(state=store)
    before = scorer.score(missed())
    (store.path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(PostsiftError, match=FILE_NAME):
        Scorer.open(state=store)
    with pytest.raises(PostsiftError):
        scorer.refresh()
    assert scorer.score(missed()) == before


def test_an_outdated_snapshot_is_freed_at_once(store, starter_model):
    snapshot = weakref.ref(Snapshot().after(changes_in(store, starter_model.version)))
    assert snapshot() is None


@pytest.mark.sqlite
def test_a_file_in_place_of_the_folder_is_an_error(store):
    store.path.touch()
    with pytest.raises(PostsiftError, match="state folder"):
        Scorer.open(state=store)


def test_rollback_goes_back_one_promotion_at_a_time_and_holds(store, another_model):
    first = install(store, another_model(1))
    store.models.add(another_model(2), [], "refused")
    install(store, another_model(3))
    scorer = Scorer.open(state=store)
    assert not scorer.model_changed()

    store.models.rollback()
    assert store.models.load_current().version == first.version
    assert scorer.model_changed()
    assert store.models.held()
    store.models.rollback()
    assert store.models.load_current().version == load_model(STARTER).version
    with pytest.raises(PostsiftError, match="nothing to roll back"):
        store.models.rollback()
    store.models.release()
    assert not store.models.held()


def test_no_rollback_moves_forward(store, another_model):
    first, second, _, _ = (install(store, another_model(number)) for number in range(4))
    store.models.rollback(second.version)
    store.models.rollback()
    assert store.models.current().name == first.version
    store.models.rollback()
    assert store.models.load_current().version == load_model(STARTER).version


def test_a_named_newer_version_can_be_left_for_the_one_that_it_replaced(store, another_model):
    first, second = (install(store, another_model(number)) for number in range(2))
    store.models.rollback()
    store.models.rollback(second.version)
    store.models.rollback()
    assert store.models.current().name == first.version


def test_a_promotion_gives_way_to_a_rollback_since_it_was_decided(store, another_model):
    first, _ = (install(store, another_model(number)) for number in range(2))
    decided = store.models.standing()
    store.models.rollback()
    store.models.add(another_model(2), [], "no worse")
    assert not store.models.promote(another_model(2).version, decided)
    assert store.models.current().name == first.version


def test_rollback_refuses_a_damaged_model(store, another_model):
    damaged = store.model_files.path(install(store, another_model(1)).version)
    second = install(store, another_model(2))
    damaged.write_bytes(b"")
    with pytest.raises(PostsiftError):
        store.models.rollback()
    assert store.models.current().name == second.version


def test_a_version_whose_file_is_missing_is_passed_over_and_named(store, another_model):
    first, second = (install(store, another_model(number)) for number in range(2))
    assert not store.models.fault()
    if store.database:
        sql(store, MAIN_FILE, "DELETE FROM model_files WHERE name = ?", second.version)
    else:
        store.model_files.path(second.version).unlink()
    assert Scorer.open(state=store).model.version == store.models.current().name == first.version
    assert f"model {second.version} is missing" in store.models.fault()
    install(store, second)
    assert not store.models.fault()


def test_refused_versions_never_push_out_the_current_one(store, another_model):
    current = install(store, another_model(0))
    for number in range(1, KEPT_VERSIONS + 3):
        store.models.add(another_model(number), [bytes([number]) * 16], "refused")
    assert store.models.load_current().version == current.version
    names = [current.version, *(another_model(n).version for n in range(1, KEPT_VERSIONS + 3))]
    assert (
        len(store.models.versions()) == sum(map(store.model_files.has, names)) == KEPT_VERSIONS + 1
    )
    assert store.models.trained_on(store.models.versions()[0].name) == {bytes([number]) * 16}


def test_corrections_survive_a_new_model(store, learner, another_model):
    learner.learn([missed(), campaign(0)], Label.SPAM)
    learner.learn([flagged()], Label.HAM)
    model = install(store, another_model(1))
    scorer = Scorer.open(state=store)
    assert scorer.score(missed(1)).points >= SPAM_POINTS > scorer.score(flagged(1)).points

    # The weights follow once the model has been fitted to the corrections.
    alike = campaign(0, 1)
    assert scorer.score(alike) == Scorer(model).score(alike)
    Learner(store, model).catch_up()
    scorer.refresh()
    assert scorer.score(alike).points > Scorer(model).score(alike).points


@pytest.fixture(params=[0o755, 0o700], ids=["reachable", "below a closed folder"])
def daemons_store(request, require):
    require(root=True)
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(request.param)
        folder = Path(top, "state")
        folder.mkdir(0o700)
        os.chown(folder, NOBODY, NOBODY)
        yield store_at(folder)


def test_root_leaves_every_file_to_the_folders_owner(daemons_store, another_model):
    model = install(daemons_store, another_model(1))
    Learner(daemons_store, model).learn([missed()], Label.SPAM)
    daemons_store.models.rollback()
    assert [path.stat().st_uid for path in daemons_store.path.iterdir()] == [NOBODY] * 2


@pytest.mark.parametrize("name", [FILE_NAME, f"{FILE_NAME}-journal"])
def test_root_writes_through_no_planted_link(daemons_store, starter_model, name):
    target = daemons_store.path.parent / "roots-file"
    target.touch()
    (daemons_store.path / name).symlink_to(target)
    with suppress(PostsiftError):
        Learner(daemons_store, starter_model).learn([missed()], Label.SPAM)
    assert (target.stat().st_size, target.stat().st_uid) == (0, 0)
