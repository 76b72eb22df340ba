"""`postsift doctor --passive`, run in the background so that no page waits for it."""

import json
import subprocess
import sys
import time
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

from milter.admin.diagnosis import Diagnosis, Level

FRESH_SECONDS = 300
MAX_SECONDS = 120


class Report(NamedTuple):
    time: float
    diagnoses: list[Diagnosis]


class Doctor:
    def __init__(self, config: Path | None, state: Path) -> None:
        # -P keeps a milter.py in the current folder from being run in our place.
        self._command = [sys.executable, "-P", "-m", "milter.cli", "doctor", "--passive", "--json"]
        self._command += ["--state", str(state), *(("--config", str(config)) if config else ())]
        self._running = Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._report: Report | None = None

    def report(self) -> Report | None:
        """The last one. If that is old, the next is begun."""
        if not self._report or time.time() - self._report.time > FRESH_SECONDS:
            self.begin()
        return self._report

    def begin(self) -> None:
        if self._running.acquire(blocking=False):
            Thread(target=self._run, daemon=True).start()

    def wait(self, seconds: float) -> None:
        if self._running.acquire(timeout=seconds):
            self._running.release()

    def stop(self) -> None:
        if self._process:
            self._process.kill()

    def _run(self) -> None:
        try:
            found = self._examine()
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            self.stop()
            text = f"it did not finish ({error}). Run: sudo postsift doctor"
            found = [Diagnosis(Level.WARNING, "doctor", text)]
        self._report = Report(time.time(), found)
        self._running.release()

    def _examine(self) -> list[Diagnosis]:
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        lines, errors = self._process.communicate(timeout=MAX_SECONDS)
        if not lines:
            raise ValueError(errors.decode(errors="replace").strip().rpartition("\n")[2])
        found = map(json.loads, lines.splitlines())
        return [Diagnosis(Level(each["level"]), each["subject"], each["text"]) for each in found]
