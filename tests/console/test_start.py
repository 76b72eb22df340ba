"""The console costs the other commands nothing at their start."""

import os
import subprocess

import pytest

from tests.support.daemon import POSTSIFT, Daemon, free_port

CONSOLE_ONLY = ("starlette", "uvicorn", "jinja2", "milter.console")
# Unlike -X importtime, this also names what importlib.import_module() loads. Children inherit it.
VERBOSE = {"PYTHONVERBOSE": "1"}


def console_imports(log):
    modules = [line.split("'")[1] for line in log.splitlines() if line.startswith("import '")]
    assert "milter.cli" in modules
    return {name for name in CONSOLE_ONLY if name in modules}


def run(folder, *words):
    (folder / "postsift.toml").write_text('dns = "off"\nstate = "state"\n')
    (folder / "message.eml").write_text("Subject: Lunch\n\nShall we meet at noon?\n")
    command = [*POSTSIFT, *(word.format(folder) for word in words)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | VERBOSE)


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "check --config {}/postsift.toml {}/message.eml",
        "console account list --config {}/postsift.toml",
    ],
)
def test_a_command_imports_nothing_of_the_console(tmp_path, command):
    result = run(tmp_path, *command.split())
    assert result.returncode == 0
    assert not console_imports(result.stderr)


def test_nor_does_the_daemon(tmp_path):
    with Daemon(tmp_path, "--milter", free_port(), config='dns = "off"', env=VERBOSE) as daemon:
        assert daemon.stop() == 0
    assert not console_imports(daemon.log())


def test_the_console_itself_is_seen_to_import_them(tmp_path):
    result = run(tmp_path, "console", "--config", "{}/missing.toml")
    assert console_imports(result.stderr) == set(CONSOLE_ONLY)
