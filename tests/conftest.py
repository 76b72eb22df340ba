import os
import shutil
import subprocess
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import settings

from milter.config.database import VARIABLE
from spam_model.store.postgres.address import DatabaseAddress
from spam_model.store.postgres.database import Database
from tests.support import dovecot
from tests.support.postgres import Postgres, program
from tests.support.wired_dovecot import learning_daemon

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

# Root may lack the right to do what the tests use these programs for, as in a container.
TRIALS = {
    "ip": "unshare --net ip link add type veth",
    "mount": "unshare --mount mount -t tmpfs trial /tmp",
}


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Keep the default state folder, and doctor's default Dovecot, away from the real ones."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("CONFIG_FILE", str(tmp_path_factory.mktemp("dovecot") / "dovecot.conf"))
        patch.delenv(VARIABLE, raising=False)
        yield


def pytest_collection_modifyitems(items):
    def is_void(item):
        choices = getattr(item, "callspec", None) and item.callspec.params
        return (
            item.get_closest_marker("sqlite") and choices and choices.get("database") == "postgres"
        )

    items[:] = [item for item in items if not is_void(item)]


def stop_unless_all_there(missing):
    if missing:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"needs {' and '.join(missing)}")


@cache
def works(command):
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def require():
    """`require("postfix", root=True)` skips where something is missing, and fails under CI."""

    def check(*programs, root=False):
        missing = [name for name in programs if not shutil.which(name)]
        if root and os.geteuid() != 0:
            missing.append("root")
        stop_unless_all_there(missing)
        trials = [TRIALS[name] for name in programs if name in TRIALS]
        stop_unless_all_there([f"the right to run `{t}`" for t in trials if not works(t)])

    return check


@pytest.fixture(scope="session")
def new_postgres():
    stop_unless_all_there([] if program("postgres") else ["PostgreSQL"])
    return partial(Postgres, "fsync=off")


@pytest.fixture(scope="session")
def postgres(new_postgres):
    """Shared by the tests that do it no harm."""
    with new_postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    yield (url := postgres.new_database())
    Database(DatabaseAddress.parse(url), 0).hang_up()
    postgres.sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    """Runs a test on each, unless it is marked `sqlite`. Commands and daemons inherit it."""
    if request.param == "postgres":
        monkeypatch.setenv(VARIABLE, request.getfixturevalue("database_url"))
    return request.param


@pytest.fixture(scope="module", params=dovecot.VERSIONS)
def dovecot_version(request, require):
    """Each version, with the packages that the test's module lists in DOVECOT_PACKAGES."""
    require(root=True)
    version, usr = request.param, dovecot.usr_of(request.param)
    stop_unless_all_there([] if usr else [f"Dovecot {version}: see .ci/unpack"])
    packages = request.module.DOVECOT_PACKAGES
    stop_unless_all_there([name for name in packages if not (usr / dovecot.PARTS[name]).exists()])
    if usr != Path("/usr"):
        require("mount")
    return version


@pytest.fixture
def new_dovecot(dovecot_version):
    """Makes Dovecots with LMTP, which a `with` block then starts."""
    made = []

    def make(*lines, **options):
        made.append(dovecot.Dovecot(*lines, version=dovecot_version, lmtp=True, **options))
        return made[-1]

    yield make
    for server in made:
        server.close()


@pytest.fixture(scope="module")
def site_daemon(require):
    """A daemon with a learn socket."""
    require("spamc", "setpriv", root=True)
    with learning_daemon() as daemon:
        yield daemon
