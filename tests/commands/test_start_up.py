"""What keeps the start of a command short."""

import os
import subprocess
import sys

import pytest

from tests.support.daemon import POSTSIFT

PROBE = """
import atexit, gc
from milter.cli import main
atexit.register(lambda: print(gc.isenabled(), gc.get_freeze_count() > 0))
main()
"""


def test_modules_are_hidden_from_the_collector_which_still_runs(tmp_path):
    command = [sys.executable, "-c", PROBE, "check", "--state", tmp_path, "--text", "Hello"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "True True"


@pytest.mark.parametrize(
    "command", ["history", "block list", "quarantine list", "models", "console account list"]
)
def test_a_command_that_scores_nothing_imports_no_model(tmp_path, command):
    words = [*POSTSIFT[1:], *command.split(), "--state", tmp_path, "--config", os.devnull]
    log = subprocess.run([sys.executable, "-v", *words], capture_output=True, check=True).stderr
    assert b"import 'spam_model.store.folder'" in log and b"import 'numpy'" not in log
