"""A real daemon: starting, signals, dead workers, new models and limits."""

import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from spam_model.model.file import STARTER, load_model, save_model
from spam_model.model.network import Network, Window
from spam_model.store.folder import Store
from tests.support import documents
from tests.support.daemon import GTUBE, POSTSIFT, Daemon, free_port, wait_until
from tests.support.milter_client import MilterClient, added_headers, open_socket, scan
from tests.support.samples import HAM, SPAM


@pytest.fixture
def port():
    return free_port()


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def is_tagged(answers):
    return "X-Spam-Flag" in added_headers(answers)


def refuses(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "nothing to serve"),
        (["--milter", "{taken}"], "Address already in use. Stop the program"),
        (["--milter", "{free}", "--spamd", "{free}"], "two listeners"),
        (["--milter", "{free}", "--metrics", "{taken}"], "Address already in use"),
        (["--milter", "{free}", "--model", "{file}"], "notes.txt"),
        (["--milter", "{file}"], "is no socket"),
        (["--milter", "{free}", "--user", "no-such-user"], "there is no user"),
    ],
)
def test_a_bad_start_is_one_line(tmp_path, port, flags, expected):
    (tmp_path / "notes.txt").write_text("precious")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        places = {"taken": taken.getsockname()[1], "free": port, "file": tmp_path / "notes.txt"}
        command = [*POSTSIFT, "serve", "--metrics", "off", *(f.format(**places) for f in flags)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and expected in line
    assert (tmp_path / "notes.txt").read_text() == "precious"


def test_a_dead_worker_is_replaced_and_none_outlives_the_supervisor(tmp_path):
    path = tmp_path / "milter.sock"
    with Daemon(tmp_path, "--milter", path, "--workers", 2) as daemon:
        for worker in daemon.workers():
            worker.kill()
        daemon.wait_for_log("ended with signal 9", times=2)
        assert is_tagged(scan(path, SPAM))
        wait_until(lambda: len(daemon.workers()) == 2)
        descendants = psutil.Process(daemon.process.pid).children(recursive=True)
        daemon.process.kill()
        wait_until(lambda: all(map(is_gone, descendants)))
        daemon.start()  # over the socket file that was left behind
        assert is_tagged(scan(path, SPAM))
        assert daemon.stop() == 0
    assert not path.exists()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_the_message_under_way(tmp_path, port, stop):
    with Daemon(tmp_path, "--milter", port) as daemon, MilterClient(port) as client:
        client.begin(SPAM)
        os.killpg(daemon.process.pid, stop)
        wait_until(lambda: refuses(port))
        assert is_tagged(client.end())
        assert daemon.process.wait(60) == 0
    assert "Traceback" not in daemon.log()


def test_a_stop_does_not_wait_for_ever(tmp_path, port):
    with Daemon(tmp_path, "--milter", port, config="stop_seconds = 0.3") as daemon:
        with MilterClient(port) as client:
            client.begin(SPAM)
            assert daemon.stop() == 0
        assert "cutting 1 connections" in daemon.log()


def test_a_reload_drops_no_connection_and_a_bad_one_changes_nothing(tmp_path, port):
    with Daemon(tmp_path, "--milter", port) as daemon:
        with MilterClient(port) as old, ThreadPoolExecutor(2) as load:
            old.begin(SPAM)
            answers = load.map(lambda _: scan(port, HAM)[-1], range(100))
            spamd = free_port()
            daemon.config.write_text(f"reject_at = 10\nspamd = {spamd}")
            daemon.reload()
            assert set(answers) == {b"c"}
            assert is_tagged(old.end())
        wait_until(lambda: len(daemon.workers()) == 1)
        assert not refuses(spamd)
        for bad in ("reject_att = 2000", 'model = "missing"'):
            daemon.config.write_text(bad)
            daemon.reload()
            assert scan(port, SPAM)[-1].startswith(b"y550 ")
        assert daemon.log().count("reload failed") == 2


def test_corrections_and_a_promoted_model_are_picked_up(tmp_path, port):
    with Daemon(tmp_path, "--milter", port) as daemon:
        assert not is_tagged(scan(port, HAM))
        learn = [*POSTSIFT, "learn", "--state", daemon.state, "--spam", "-"]
        subprocess.run(learn, input=HAM, check=True, capture_output=True)
        wait_until(lambda: is_tagged(scan(port, HAM)))

        model = load_model(STARTER)
        Store(daemon.state).models.add(model, [], "a copy")
        Store(daemon.state).models.promote(model.version)
        daemon.wait_for_log("now using model")
        assert is_tagged(scan(port, HAM))


def test_a_damaged_model_file_leaves_the_old_model_in_use(tmp_path, port):
    model = shutil.copy(STARTER, tmp_path / "site.model")
    with Daemon(tmp_path, "--milter", port, "--model", model) as daemon:
        model.write_bytes(b"half a download")
        daemon.wait_for_log("the old model stays in use")
        daemon.workers()[0].kill()
        daemon.wait_for_log("ended with signal 9")
        assert is_tagged(scan(port, SPAM))
        assert daemon.log().count("the old model stays in use") == 1


def test_a_likely_mistake_in_the_settings_is_logged(tmp_path, port):
    with Daemon(tmp_path, "--milter", port, "--reject-at", 0) as daemon:
        assert "warning: reject_at (0) is below tag_at (5)" in daemon.log()


def test_readiness_is_told_to_systemd(tmp_path, port):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(60)
        with Daemon(tmp_path, "--milter", port, env={"NOTIFY_SOCKET": str(tmp_path / "notify")}):
            assert systemd.recv(100) == b"READY=1"


@pytest.fixture
def open_folder(require):
    require(root=True)
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.mark.parametrize("named", [True, False], ids=["by user", "by the state's owner"])
def test_root_is_given_up(open_folder, port, named):
    nobody = pwd.getpwnam("nobody").pw_uid
    if not named:
        (open_folder / "state").mkdir()
        os.chown(open_folder / "state", nobody, nobody)
    greek = HAM.replace(b"To:", b"Content-Type: text/plain; charset=iso-8859-7\r\nTo:") + b"\xe1"
    with Daemon(open_folder, "--milter", port, *["--user", "nobody"] * named) as daemon:
        for process in (psutil.Process(daemon.process.pid), *daemon.workers()):
            assert set(process.uids()) == {nobody} and 0 not in process.gids()
        assert "X-Spam-Score" in added_headers(scan(port, greek))
        assert daemon.stop() == 0
    assert {path.name: path.stat().st_uid for path in daemon.state.iterdir()} == {
        "history.sqlite": nobody,
        "secret.key": nobody,
    }


@pytest.fixture
def hidden_postsift(open_folder):
    """A command that runs a copy of postsift from a folder such as root's home."""
    packages = open_folder / "home/packages"
    for name in ("deploy", "milter", "spam_model"):
        shutil.copytree(Path(__file__).parents[2] / name, packages / name)
    packages.parent.chmod(0o700)
    (open_folder / "state").mkdir(0o700)
    shutil.chown(open_folder / "state", "nobody")
    # -S leaves the .pth files unread, so that an editable install is no second, open copy.
    path = f"PYTHONPATH={packages}:{sysconfig.get_path('purelib')}"
    return ["env", path, sys.executable, "-S", "-P", "-m", "milter.cli"]


def test_modules_in_roots_home_are_imported_after_root_is_given_up(hidden_postsift):
    program = """if True:
        import os, sys
        from milter.daemon import privileges, python_folders
        from milter.pipeline.descriptors import close_inherited

        python_folders.keep_in_reach()
        privileges.become(privileges.Account(None, 65534, 65534))
        close_inherited()
        assert not os.access(privileges.__file__, os.R_OK)
        import milter.frontends.smtp, sqlite3.dump, xml.dom.minidom
        assert b"\\xe1".decode("iso-8859-7") == "α"
    """
    subprocess.run([*hidden_postsift[:-2], "-c", program], check=True)


def test_postsift_in_roots_home_filters_and_says_that_files_stay_closed(
    open_folder, hidden_postsift, port
):
    page = HAM.replace(b"To:", b"Content-Type: text/html; charset=koi8-r\r\nTo:")
    large = page + b"<p>More of the same.</p>\r\n" * 7000 + GTUBE
    with Daemon(open_folder, "--milter", port, command=hidden_postsift) as daemon:
        assert is_tagged(scan(port, large))
        assert "X-Spam-Score" in added_headers(scan(port, page))
        options = ["--passive", "--config", daemon.config, "--state", daemon.state]
        doctor = subprocess.run([*hidden_postsift, "doctor", *options], capture_output=True)
    assert "No module named" not in daemon.log() and not doctor.stderr
    assert "attached files are not read" in daemon.log()
    assert re.search(rb"(?mi)^failed +Python +attached files are not read", doctor.stdout)


def test_mail_flows_with_an_unwritable_state_folder(open_folder, port):
    (open_folder / "state").mkdir(0o755)
    with Daemon(open_folder, "--milter", port, "--user", "nobody") as daemon:
        for _ in range(2):
            assert is_tagged(scan(port, SPAM))
            daemon.wait_for_log("the history is not being kept")
        assert daemon.stop() == 0
    assert daemon.log().count("the history is not being kept") == 1
    assert "Create it for the daemon's user" in daemon.log()


def test_past_the_limits_mail_is_deferred_or_scored_by_its_start(tmp_path, port):
    config = "max_message_bytes = 300_000\nmax_held_bytes = 400_000\nmax_connections = 2"
    large = SPAM + b"More of the same.\r\n" * 30_000
    with (
        Daemon(tmp_path, "--milter", port, config=config) as daemon,
        MilterClient(port) as first,
        MilterClient(port) as second,
    ):
        assert open_socket(port).recv(1) == b""
        first.begin(large)
        second.begin(large)
        daemon.wait_for_log("max_held_bytes is reached")
        ends = sorted(client.end()[-1][:4] for client in (first, second))
        assert ends == [b"c", b"y452"]
        assert is_tagged(second.scan(large))


def test_silent_and_dripping_peers_are_cut_off(tmp_path, port):
    spamd = free_port()
    config = "idle_seconds = 0.5\nmessage_seconds = 0.5"
    with (
        Daemon(tmp_path, "--milter", port, "--spamd", spamd, config=config),
        open_socket(port) as silent,
        open_socket(spamd) as dripping,
    ):
        with pytest.raises(ConnectionError):
            wait_until(lambda: not dripping.send(b"A"))
        assert silent.recv(1) == b""


def test_a_network_that_cannot_be_loaded_leaves_the_old_model_serving(tmp_path):
    port, path, model = free_port(), tmp_path / "model", load_model(STARTER)
    save_model(model, path)
    with Daemon(tmp_path, "--milter", port, "--model", path) as daemon:
        before = added_headers(scan(port, HAM))
        model.deep = Network(b"not a graph", Window(200, True))
        save_model(model, path)
        daemon.reload()
        assert "nothing has changed: the model's network cannot be loaded" in daemon.log()
        assert added_headers(scan(port, HAM)) == before


def test_as_a_containers_first_process_it_leaves_no_zombies(tmp_path):
    # PR_SET_CHILD_SUBREAPER makes it inherit orphans as process 1 does, and outlasts the exec.
    adopting = "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1)\n"
    adopting += "os.execv(sys.argv[1], sys.argv[1:])"
    path, command = tmp_path / "milter.sock", [sys.executable, "-c", adopting, *POSTSIFT]
    with Daemon(tmp_path, "--milter", path, "--workers", 1, command=command) as daemon:
        assert is_tagged(scan(path, documents.carrying(documents.pdf(documents.SCAM))))
        [worker] = daemon.workers()
        orphans = worker.children(recursive=True)
        assert len(orphans) == 2
        worker.kill()
        wait_until(lambda: not any(each.is_running() for each in orphans), "their reaping")
