"""A site's pipeline in this process, with the starter and no DNS."""

from click.testing import CliRunner

from milter.checks import site_checks, site_config
from milter.checks.lists.site_lists import AddedEntries
from milter.cli import postsift
from milter.config.loader import load_settings
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from spam_model.findings import Coverage, Fact, Finding
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from tests.support.samples import HAM
from tests.support.store import store_at, wait_for_outbox

BOB, EVE, OTHER = "bob@example.org", "eve@example.org", "kim@other.example"
CLIENT = "192.0.2.1"
VERIFIED = LookedUp((Finding(Fact.DMARC_PASS, "example.net"),), coverage=Coverage.ALL)
UNSIGNED = LookedUp((Finding(Fact.AUTH_NONE),), coverage=Coverage.ALL)
UNANSWERED = LookedUp((Finding(Fact.AUTH_NONE),))


def rule(body, name="R"):
    return f"[[rules]]\nname = '{name}'\n{body}\n"


def with_subject(subject):
    return HAM.replace(b"Minutes of\r\n the meeting", subject.encode())


def run(place, *words, stdin=None):
    """`place` is a Site or a Daemon."""
    wait_for_outbox(place.state)
    arguments = [*map(str, words), "--config", str(place.config), "--state", str(place.state)]
    return CliRunner().invoke(postsift, arguments, input=stdin, catch_exceptions=False)


def done(place, *words, **more):
    result = run(place, *words, **more)
    assert result.exit_code == 0, result.output
    return result.stdout


class Site:
    def __init__(self, folder, config=""):
        self.state, self.config = folder / "state", folder / "postsift.toml"
        self.config.write_text(config)
        self.settings = load_settings(self.config, state=self.state)
        store = store_at(self.state)
        added = AddedEntries(store.lists)
        self.checks = site_checks(self.settings, use_dns=False, added=added)
        self.scorer = Scorer.open(state=store, config=site_config(self.settings))
        self.pipeline = Pipeline(self.checks, self.scorer, Policy(self.settings))

    def judge(self, raw=HAM, *to, found=UNSIGNED, **envelope):
        self.checks.orders.refresh()
        self.scorer.refresh()
        envelope = {"client": CLIENT, "sender": "bounce@mailer.example"} | envelope
        envelope = Envelope("milter", recipients=to or [BOB], **envelope)
        return self.pipeline.decide(read_mail(raw), envelope, found)

    def at_delivery(self, raw, verdict, mailbox):
        return self.judge(raw, mailbox, findings=verdict.findings, may_reject=False, may_keep=False)
