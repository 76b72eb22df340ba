"""`postsift models` on a store whose record of a version is damaged."""

import json
import os
from dataclasses import replace

import pytest
from click.testing import CliRunner

from milter.cli import postsift
from spam_model.model.file import STARTER, load_model
from spam_model.store.folder import Store
from spam_model.store.store_file import StoreFile

INFO = {"arch": "linear", "counts": {"ham": 1200, "spam": 34}, "validation": {"auc_error": 0.5}}
CELLS = ["linear", "1,200", "34", "0.500%"]


def models(state, info, *options, added=1e9):
    with StoreFile(state, 1).writing() as connection:
        connection.execute(
            "REPLACE INTO versions (name, added, promotion, note, info, trained_on)"
            " VALUES ('abc123', ?, 1, 'first', ?, x'')",
            (added, info),
        )
    (state / "model-abc123.model").touch()
    arguments = ["models", "--state", str(state), "--config", os.devnull, *options]
    return CliRunner().invoke(postsift, arguments, catch_exceptions=False)


def row(result):
    assert result.exit_code == 0, result.output
    mark, name, *cells, note = result.output.splitlines()[1].split()
    assert (mark, name, note) == ("*", "abc123", "first")
    return cells


@pytest.mark.parametrize(
    ("key", "lost"),
    [
        ("arch", [0]),
        ("counts", [1, 2]),
        ("ham", [1]),
        ("spam", [2]),
        ("validation", [3]),
        ("auc_error", [3]),
    ],
)
def test_a_flipped_bit_in_a_key_costs_only_its_own_cells(tmp_path, key, lost):
    info = json.dumps(INFO).replace(key, chr(ord(key[0]) ^ 1) + key[1:])
    left = ["-" if place in lost else cell for place, cell in enumerate(CELLS)]
    assert row(models(tmp_path, info))[-4:] == left


@pytest.mark.parametrize(
    "value",
    [None, True, 1.5, 10**400, float("nan"), "\ud800\x1b", [], [1], {}, {"ham": {}}],
    ids=lambda value: ascii(value)[:12],
)
def test_a_version_is_listed_whatever_types_its_record_holds(tmp_path, value):
    inner = {"counts": {"ham": value, "spam": value}, "validation": {"auc_error": value}}
    for info in map(json.dumps, (dict.fromkeys(INFO, value), inner)):
        assert len(row(models(tmp_path, info))[2:]) == len(CELLS)
        assert json.loads(models(tmp_path, info, "--json").output)["current"] == "abc123"


@pytest.mark.parametrize("info", ["null", "7", '"text"', "[1]", '{"arch'])
def test_a_record_that_is_no_object_hides_no_version(tmp_path, info):
    sound = replace(load_model(STARTER), version="def456")
    Store(tmp_path).models.add(sound, [], "refused")
    result = models(tmp_path, info, added=4e9)
    assert row(result)[2:] == ["-"] * len(CELLS) and "def456" in result.stdout


@pytest.mark.parametrize("added", [1e18, 1e300, float("inf")])
def test_a_time_out_of_range_is_left_out(tmp_path, added):
    assert row(models(tmp_path, json.dumps(INFO), added=added)) == ["-", *CELLS]
