"""What keeps the start of a command short."""

import subprocess
import sys

PROBE = """
import atexit, gc
from milter.cli import main
atexit.register(lambda: print(gc.isenabled(), gc.get_freeze_count() > 0))
main()
"""


def test_modules_are_hidden_from_the_collector_which_still_runs(tmp_path):
    command = [sys.executable, "-c", PROBE, "check", "--state", tmp_path, "--text", "Hello"]
    assert subprocess.check_output(command, text=True).splitlines()[-1] == "True True"
