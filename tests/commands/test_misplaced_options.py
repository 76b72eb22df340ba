"""An option that is given before its command."""

import pytest
from click.testing import CliRunner

from milter.cli import postsift


def refusal(line):
    result = CliRunner().invoke(postsift, line.split())
    assert result.exit_code == 2
    return result.stderr


@pytest.mark.parametrize(
    ("line", "example"),
    [
        ("--config x status", "postsift COMMAND --config FILE"),
        ("--state=x status", "postsift COMMAND --state DIR"),
        ("quarantine --config x list", "postsift quarantine COMMAND --config FILE"),
    ],
)
def test_it_says_where_the_option_goes(line, example):
    assert f"goes after the command: {example}\n" in refusal(line)


@pytest.mark.parametrize("line", ["--colour status", "setup postfix --state x"])
def test_an_option_that_is_not_there_gets_no_such_hint(line):
    assert "No such option" in refusal(line)
