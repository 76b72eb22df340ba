"""An earlier release's state goes through an upgrade, PostgreSQL and back, and stays the same."""

import json
from itertools import pairwise

import pytest

from milter.config.loader import load_settings
from milter.config.stores import site_store
from tests.support.sorted_mail import run


def done(*words):
    result = run(*words)
    assert (result.exit_code, result.stderr) == (0, ""), result.output
    return result.stdout


@pytest.mark.parametrize("is_upgraded_first", [True, False])
def test_scores_corrections_and_history_stay(release, tmp_path, database_url, is_upgraded_first):
    def config(name, more=""):
        lines = [
            line for line in release.config.read_text().splitlines() if not line.startswith("state")
        ]
        (tmp_path / f"{name}.toml").write_text("\n".join([f'state = "{name}"', more, *lines]))
        return "--config", tmp_path / f"{name}.toml"

    def seen(place):
        users = sorted({user for user, _, _ in release.corrections if user})
        mail = release.state.with_name("mail")
        scores = [
            run("check", "--json", "--explain", mail, *place, *user).stdout
            for user in ([], *(["--user", each] for each in users))
        ]
        assert all(len(each.splitlines()) == len(release.messages) for each in scores)
        history = done("history", "--json", "--limit", 1000, *place).splitlines()
        assert [json.loads(row)["id"] for row in history] == [row["id"] for row in release.history]
        corrections = list(site_store(load_settings(place[1])).corrections.messages())
        assert len(corrections) == sum(len(names) for _, _, names in release.corrections)
        return scores, corrections, history, done("models", "--json", *place)

    places = (
        config("release-state"),
        config("shared", f'database = "{database_url}"'),
        config("back"),
    )
    (tmp_path / "release-state").symlink_to(release.state)
    steps = [seen(places[0])] if is_upgraded_first else []
    for source, target in pairwise(places):
        done("backup", tmp_path / "backup.zip", *source)
        done("restore", tmp_path / "backup.zip", *target)
        steps.append(seen(target))
    assert steps == [seen(places[0])] * len(steps)
