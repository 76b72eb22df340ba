"""The daemon has a large store's snapshot files written, and its workers move to them."""

import socket
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from spam_model.learning.learner import Label, Learner
from spam_model.model.file import as_stored
from spam_model.store.snapshot_files import CORRECTIONS, tables_prefix
from tests.learning.letters import chatter, letter, missed
from tests.support.daemon import Daemon, free_port, wait_until
from tests.support.store import store_at

FEW_ARE_MANY = """
import runpy
from milter.daemon import process
process.block_signals()
from milter.daemon import filer
from spam_model.learning import filing, follower
follower.LARGE_CORRECTIONS = 4
filing.DUE_CHANGES = 3
filing.TABLE_FILE_BYTES = filer.LOOK_EVERY_LINES = 1
filing.LINGER_SECONDS = 0
runpy.run_module("milter.cli", run_name="__main__")
"""
WRITING = "writing the snapshot files"


class Site:
    def __init__(self, folder):
        self._port, command = free_port(), [sys.executable, "-c", FEW_ARE_MANY]
        self.daemon = Daemon(folder, "--spamd", self._port, "--workers", 1, command=command)
        self.store = store_at(self.daemon.state)
        self.model = self.store.models.load_current()
        self.learner = Learner(self.store, self.model)
        self.file = self.store.folder / CORRECTIONS

    def grow(self):
        self.learner.learn([missed(), *map(chatter, range(4))], Label.SPAM)

    def tags(self, raw):
        with socket.create_connection(("127.0.0.1", self._port)) as link:
            link.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
            return b"Spam: True" in link.makefile("rb").read()

    def is_on_current_files(self):
        """Whether just the supervisor and a worker hold any, and just those in the folder."""
        supervisor, held = psutil.Process(self.daemon.process.pid), []
        with suppress(OSError):
            for process in (supervisor, *supervisor.children(recursive=True)):
                links = map(Path.readlink, Path(f"/proc/{process.pid}/fd").iterdir())
                held += [link for link in links if link.name.startswith("snapshot-")]
        return self.file in held and sorted(held) == sorted(
            2 * [*self.file.parent.glob("snapshot-*")]
        )


@pytest.fixture
def site(tmp_path, database):
    return Site(tmp_path)


def test_a_start_on_a_large_store_writes_the_files_once(site):
    site.grow()
    with site.daemon as daemon:
        assert site.file.exists() and site.tags(missed())
        assert daemon.stop() == 0
        daemon.start()
        assert site.tags(missed()) and daemon.log().count(WRITING) == 1


def test_the_files_follow_a_store_as_it_grows_and_forgets(site):
    secret = letter("Nobody must know of this letter, or who sent it", sender="secret@x.example")
    site.learner.learn([secret], Label.SPAM, "bob")
    with site.daemon as daemon:
        assert not site.tags(missed()) and not list(daemon.state.rglob("snapshot*"))
        site.grow()
        wait_until(site.is_on_current_files)
        wait_until(lambda: site.tags(missed()))  # a worker opens the files before it uses them
        assert b"secret@" in site.file.read_bytes()

        site.learner.forget_all("bob")
        wait_until(lambda: b"secret@" not in site.file.read_bytes())
        wait_until(site.is_on_current_files)

        site.file.unlink()
        site.learner.learn([missed()], Label.HAM)
        wait_until(site.is_on_current_files)
        wait_until(lambda: not site.tags(missed()))
        assert "not written" not in daemon.log() and "Traceback" not in daemon.log()


def test_a_promoted_model_gets_files_of_its_own(site):
    site.grow()
    new = as_stored(replace(site.model, info=site.model.info | {"number": 1}))
    with site.daemon as daemon:
        written = site.file.stat().st_ino
        site.store.models.add(new, (), "")
        site.store.models.promote(new.version)
        wait_until(lambda: list(daemon.state.rglob(f"{tables_prefix(new.version)}*")))
        assert site.tags(missed()) and site.file.stat().st_ino == written


def test_a_daemon_that_cannot_write_the_files_serves_from_memory(site):
    site.grow()
    site.file.mkdir(parents=True)
    with site.daemon as daemon:
        assert site.tags(missed()) and "the snapshot files are not written" in daemon.log()
        site.learner.learn([missed()], Label.HAM)
        wait_until(lambda: not site.tags(missed()))
