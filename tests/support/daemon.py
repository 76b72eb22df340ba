"""A real `postsift serve` for tests.

with Daemon(tmp_path, "--milter", f"127.0.0.1:{port}", config='reject_at = 10') as daemon:
    ...
    daemon.wait_for_log("action=reject")
"""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time

import psutil

POSTSIFT = [sys.executable, "-m", "milter.cli"]
GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
PATIENCE_SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.02)
    return result


class Daemon:
    """Keeps its config, log and state in `folder`. It serves no metrics unless told where,
    and asks no resolver unless told which."""

    def __init__(self, folder, *flags, config="", env=None, command=POSTSIFT):
        self.state = folder / "state"
        self.config = folder / "postsift.toml"
        self.config.write_text(config)
        self._log = folder / "postsift.log"
        self._env = os.environ | (env or {})
        # Of two equal flags the later wins, so the caller's come last.
        defaults = ["--config", self.config, "--state", self.state, "--metrics", "off"]
        if not re.search(r"(?m)^dns\b", config):
            defaults += ["--dns", "off"]
        self._command = [*command, "serve", *map(str, [*defaults, *flags])]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, *flags):
        """Return once the daemon serves. It may be started again, with more flags, once ended."""
        command = [*self._command, *map(str, flags)]
        starts = self.log().count("postsift is ready")
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self._env, start_new_session=True
            )
        self.wait_for_log("postsift is ready", times=starts + 1)
        return self

    def log(self):
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def wait_for_log(self, text, times=1):
        def found():
            ended = self.process.poll() is not None
            seen = self.log().count(text) >= times
            assert seen or not ended, f"the daemon ended:\n{self.log()}"
            return seen

        wait_until(found, f"{text!r} in {self._log}")

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def reload(self):
        """SIGHUP. Returns once the daemon has said how that went."""
        before = self.log().count("reload ")
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log("reload ", times=before + 1)

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
