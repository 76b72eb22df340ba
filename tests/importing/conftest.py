import tomllib

import pytest
from click.testing import CliRunner

from milter.checks.rules.site_rules import SiteRules
from milter.cli import postsift
from milter.config.loader import load_settings
from milter.pipeline.envelope import Envelope
from spam_model.findings import Coverage, Fact, Finding
from spam_model.reading import read_mail


class Imported:
    def __init__(self, result, config):
        self.text, self.summary = result.stdout, result.stderr
        self.table = tomllib.loads(self.text)
        config.write_bytes(result.stdout_bytes)
        self.settings = load_settings(config)
        self.rules = {rule["name"]: rule for rule in self.table.get("rules", [])}
        self.left_out = self.text.partition("### Not converted")[2]

    def hits(self, *, finding=(), sender="", text="", link="", attachment="", **headers):
        """The rules that hit such a message. Headers go by their lower-case names."""
        head = "".join(f"{name}: {value}\n" for name, value in headers.items() if value is not None)
        mail = read_mail(f"{head}\n{text}\n".encode())
        mail.links += [f"https://{link}/"] if link else []
        mail.attachments += [(attachment, "application/octet-stream")] if attachment else []
        envelope = Envelope("smtp", sender=sender, coverage=Coverage.ALL)
        found = tuple(Finding(Fact(name)) for name in finding)
        [hit] = SiteRules(self.settings.rules).findings(mail, envelope, found, [()])
        return [name for _, name in hit]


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
