"""The unit's ExecReload, against a real daemon."""

import re
import subprocess
import sys
from pathlib import Path

from tests.support.daemon import Daemon, free_port

UNIT = Path(__file__).parents[2] / "deploy/systemd/postsift.service"


def exec_reload(daemon, state):
    values = {"$MAINPID": str(daemon.process.pid), "/var/lib/postsift": str(state)}
    words = re.search(r"(?m)^ExecReload=\S+ (.*)", UNIT.read_text())[1].split()
    command = [sys.executable, *(values.get(word, word) for word in words)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_reload_fails_each_time_that_the_daemon_refuses_it(tmp_path):
    with Daemon(tmp_path, "--milter", free_port()) as daemon:
        daemon.config.write_text("rejet_at = 10")
        for _ in range(2):
            refused = exec_reload(daemon, daemon.state)
            assert refused.returncode == 1 and "rejet_at: no such setting" in refused.stderr
        daemon.config.write_text("reject_at = 10")
        taken = exec_reload(daemon, daemon.state)
        assert (taken.returncode, taken.stderr) == (0, "")


def test_a_daemon_with_another_state_folder_still_reloads(tmp_path):
    with Daemon(tmp_path, "--milter", free_port()) as daemon:
        assert exec_reload(daemon, tmp_path / "elsewhere").returncode == 0
        daemon.wait_for_log("reload done")
