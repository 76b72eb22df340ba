import tomllib
from email.utils import parseaddr

import pytest
import re2
from click.testing import CliRunner

from milter.cli import postsift
from milter.config import patterns
from milter.config.loader import load_settings
from milter.config.rules import Field


class Imported:
    def __init__(self, result, config):
        self.text, self.summary = result.stdout, result.stderr
        self.table = tomllib.loads(self.text)
        config.write_bytes(result.stdout_bytes)
        self.settings = load_settings(config)
        self.rules = {rule["name"]: rule for rule in self.table.get("rules", [])}
        self.left_out = self.text.partition("### Not converted")[2]

    def hits(self, *, finding=(), **values):
        """The rules that hold, by patterns and findings. Headers go by their lower-case names."""

        def holds(condition):
            if condition.field is Field.FINDING:
                return bool(set(condition.values) & set(finding))
            value = values.get(condition.header or condition.field.value)
            if condition.field in (Field.AUTHOR, Field.FROM):
                value = parseaddr(values.get("from", ""))[1]
            return value is not None and any(
                re2.search(each, value, patterns.options()) for each in condition.values
            )

        rules = self.settings.rules
        return [r.name for r in rules if all(holds(c) != c.is_negated for c in r.conditions)]


@pytest.fixture(scope="session")
def run_import(tmp_path_factory):
    def run(kind, files, target=""):
        folder = tmp_path_factory.mktemp("source")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        before = sorted(folder.rglob("*"))
        arguments = ["import", kind, str(folder / target)]
        result = CliRunner().invoke(postsift, arguments, catch_exceptions=False)
        assert sorted(folder.rglob("*")) == before
        return result if result.exit_code else Imported(result, folder / "new.toml")

    return run


@pytest.fixture(scope="session")
def spamassassin(run_import):
    return lambda text: run_import("spamassassin", {"local.cf": text}, "local.cf")


@pytest.fixture(scope="session")
def rspamd(run_import):
    """`rspamd(multimap=...)` writes local.d/multimap.conf, and `entries` local.d/a.map."""

    def run(entries=None, **modules):
        files = {f"local.d/{name}.conf": text for name, text in modules.items()}
        return run_import("rspamd", files | ({"local.d/a.map": entries} if entries else {}))

    return run
