import asyncio
import signal
from dataclasses import replace

import pytest

from milter.checks import site_checks, site_config
from milter.config.dns import resolvers
from milter.config.loader import ConfigFile
from milter.pipeline.envelope import Envelope
from milter.pipeline.filter import Filter
from milter.pipeline.policy import Policy
from milter.pipeline.reading_process import ReadingProcess
from milter.pipeline.stages import Pipeline
from spam_model.scorer import Scorer
from tests.support.senders import FORGER, RECORDS, SILENT
from tests.support.unbound import Unbound


@pytest.fixture(scope="session")
def unbound(require, tmp_path_factory):
    require("unbound")
    with Unbound(tmp_path_factory.mktemp("dns"), RECORDS, SILENT, ["refusing.test"]) as server:
        yield server


class Site:
    """A worker's pipeline in this process, with the starter."""

    def __init__(self, folder, text, dns, arrivals):
        config = ConfigFile(folder / "postsift.toml", text.encode())
        self.settings = replace(config.settings({}), hostname="mx.example.test")
        if "dns =" not in text:
            self.settings = replace(self.settings, dns=resolvers(dns.address))
        self.checks = site_checks(self.settings, arrivals=arrivals)
        self.scorer = Scorer.open(state=folder / "state", config=site_config(self.settings))
        self.run = asyncio.Runner()
        self.reader, self.filter = self.run.run(self._start())

    async def _start(self):
        reader, policy = ReadingProcess(), Policy(self.settings)
        return reader, Filter(Pipeline(self.checks, self.scorer, policy), reader, 60)

    def begin(self, raw, client=FORGER, sender="a@bank.test", to="bob@example.test", **more):
        more.setdefault("helo", "mx.other.test")
        return self.filter.judge(raw, Envelope("milter", client, sender, to.split(), **more))

    def judge(self, *arguments, **more):
        async def judge():
            return await self.begin(*arguments, **more)

        verdict = self.run.run(judge())
        assert verdict.score is not None
        return verdict

    def close(self):
        self.run.run(self.checks.lookups.close())
        self.reader.stop()
        self.run.close()


@pytest.fixture
def site(unbound, tmp_path):
    """`site("local_domains = ...")` makes one with that config."""
    made, handler = [], signal.getsignal(signal.SIGALRM)

    def make(text="", dns=unbound, arrivals=None):
        made.append(Site(tmp_path, text, dns, arrivals))
        return made[-1]

    yield make
    for each in made:
        each.close()
    signal.signal(signal.SIGALRM, handler)
