import os
import shutil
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
from spam_model.model.file import STARTER
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from spam_model.store.database import FILE_NAME, FORMAT
from spam_model.store.models import KEPT_VERSIONS
from tests.learning.letters import chatter, flagged, missed
from tests.support.store import StoreAt

FIXTURE = Path(__file__).parent / "store-format-1.sqlite"
NOBODY = 65534


def install(state, model):
    state.models.add(model, [], "as good as the last")
    state.models.promote(model.version)
    return model


def test_reading_creates_nothing(state, starter_model):
    Scorer.open(state=state.path).score(missed())
    Learner(state, starter_model).catch_up()
    assert (state.models.versions(), state.models.held(), list(state.corrections.messages())) == (
        [],
        False,
        [],
    )
    assert not state.path.exists()


def test_only_the_owner_may_read_the_state(state, learner, another_model):
    learner.learn([missed()], Label.SPAM)
    install(state, another_model(1))
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (state.path, *state.path.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


def test_a_store_of_format_1_opens(state):
    state.path.mkdir()
    shutil.copy(FIXTURE, state.path / FILE_NAME)
    assert [(c.user, c.spam, c.raw) for c in state.corrections.messages()] == [
        (None, True, missed()),
        ("bob@example.test", False, flagged()),
    ]
    scorer = Scorer.open(state=state.path)
    assert scorer.score(missed(1)).points >= SPAM_POINTS
    assert scorer.score(flagged(1), user="bob@example.test").points < SPAM_POINTS


def test_a_newer_store_is_refused(state, learner):
    learner.learn([missed()], Label.SPAM)
    with closing(sqlite3.connect(state.path / FILE_NAME)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(PostsiftError, match="Upgrade postsift"):
        Scorer.open(state=state.path)


def test_a_damaged_store_is_an_error_and_a_running_scorer_keeps_what_it_had(state, learner):
    learner.learn([missed()], Label.SPAM)
    scorer = Scorer.open(state=state.path)
    before = scorer.score(missed())
    (state.path / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(PostsiftError, match=FILE_NAME):
        Scorer.open(state=state.path)
    with pytest.raises(PostsiftError):
        scorer.refresh()
    assert scorer.score(missed()) == before


def test_an_outdated_snapshot_is_freed_at_once(state, starter_model):
    snapshot = weakref.ref(Snapshot(state, starter_model))
    assert snapshot() is None


def test_a_file_in_place_of_the_folder_is_an_error(state):
    state.path.touch()
    with pytest.raises(PostsiftError, match="state folder"):
        Scorer.open(state=state.path)


def test_rollback_goes_back_one_promotion_at_a_time_and_holds(state, another_model):
    first = install(state, another_model(1))
    state.models.add(another_model(2), [], "refused")
    install(state, another_model(3))
    scorer = Scorer.open(state=state.path)
    assert not scorer.model_changed()

    state.models.rollback()
    assert state.models.load_current().version == first.version
    assert scorer.model_changed()
    assert state.models.held()
    state.models.rollback()
    assert state.models.model_path() == STARTER
    with pytest.raises(PostsiftError, match="nothing to roll back"):
        state.models.rollback()
    state.models.release()
    assert not state.models.held()


def test_no_rollback_moves_forward(state, another_model):
    first, second, _, _ = (install(state, another_model(number)) for number in range(4))
    state.models.rollback(second.version)
    state.models.rollback()
    assert state.models.current().name == first.version
    state.models.rollback()
    assert state.models.model_path() == STARTER


def test_a_named_newer_version_can_be_left_for_the_one_that_it_replaced(state, another_model):
    first, second = (install(state, another_model(number)) for number in range(2))
    state.models.rollback()
    state.models.rollback(second.version)
    state.models.rollback()
    assert state.models.current().name == first.version


def test_a_promotion_gives_way_to_a_rollback_since_it_was_decided(state, another_model):
    first, _ = (install(state, another_model(number)) for number in range(2))
    decided = state.models.standing()
    state.models.rollback()
    state.models.add(another_model(2), [], "no worse")
    assert not state.models.promote(another_model(2).version, decided)
    assert state.models.current().name == first.version


def test_rollback_refuses_a_damaged_model(state, another_model):
    install(state, another_model(1))
    damaged = state.models.model_path()
    second = install(state, another_model(2))
    damaged.write_bytes(b"")
    with pytest.raises(PostsiftError):
        state.models.rollback()
    assert state.models.current().name == second.version


def test_refused_versions_never_push_out_the_current_one(state, another_model):
    current = install(state, another_model(0))
    for number in range(1, KEPT_VERSIONS + 3):
        state.models.add(another_model(number), [bytes([number]) * 16], "refused")
    assert state.models.load_current().version == current.version
    assert (
        len(state.models.versions()) == len(list(state.path.glob("model-*"))) == KEPT_VERSIONS + 1
    )
    assert state.models.trained_on(state.models.versions()[0].name) == {bytes([number]) * 16}


def test_corrections_survive_a_new_model(state, learner, another_model):
    learner.learn([missed()], Label.SPAM)
    learner.learn([flagged()], Label.HAM)
    model = install(state, another_model(1))
    scorer = Scorer.open(state=state.path)
    assert scorer.score(missed(1)).points >= SPAM_POINTS > scorer.score(flagged(1)).points

    # The weights follow once the model has been fitted to the corrections.
    assert scorer.score(chatter(0)) == Scorer(model).score(chatter(0))
    Learner(state, model).catch_up()
    scorer.refresh()
    assert scorer.score(chatter(0)).points > Scorer(model).score(chatter(0)).points


@pytest.fixture(params=[0o755, 0o700], ids=["reachable", "below a closed folder"])
def daemons_state(request, require):
    require(root=True)
    with tempfile.TemporaryDirectory() as top:
        Path(top).chmod(request.param)
        folder = Path(top, "state")
        folder.mkdir(0o700)
        os.chown(folder, NOBODY, NOBODY)
        yield StoreAt(folder)


def test_root_leaves_every_file_to_the_folders_owner(daemons_state, another_model):
    model = install(daemons_state, another_model(1))
    Learner(daemons_state, model).learn([missed()], Label.SPAM)
    daemons_state.models.rollback()
    assert [path.stat().st_uid for path in daemons_state.path.iterdir()] == [NOBODY] * 2


@pytest.mark.parametrize("name", [FILE_NAME, f"{FILE_NAME}-journal"])
def test_root_writes_through_no_planted_link(daemons_state, starter_model, name):
    target = daemons_state.path.parent / "roots-file"
    target.touch()
    (daemons_state.path / name).symlink_to(target)
    with suppress(PostsiftError):
        Learner(daemons_state, starter_model).learn([missed()], Label.SPAM)
    assert (target.stat().st_size, target.stat().st_uid) == (0, 0)
