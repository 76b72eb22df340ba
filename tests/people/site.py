"""A site's pipeline in this process, with the starter and a state folder."""

from milter.checks import site_checks, site_config
from milter.config.loader import load_settings
from milter.config.stores import daemon_store, site_store
from milter.daemon.people import PeopleKeeper, PeopleMemory
from milter.pipeline.checking import LookedUp
from milter.pipeline.envelope import Envelope
from milter.pipeline.policy import Policy
from milter.pipeline.stages import Pipeline
from milter.pipeline.verdict import Action, Cause, Verdict
from spam_model.findings import Fact, Finding
from spam_model.learning.learner import Label, Learner
from spam_model.reading import read_mail
from spam_model.scorer import Scorer
from tests.learning.letters import PRIZE
from tests.support.store import carry

ANN, BOB, STRANGER = "ann@example.test", "bob@example.test", "ann@other.test"
SUPPLIER = "sales@supplier.test"
ID = "<enquiry.1@example.test>"
VERIFIED = (Finding(Fact.DKIM_PASS, "supplier.test"),)
FAILING = (Finding(Fact.SPF_FAIL, "supplier.test"),)


def enquiry(more="", author=ANN, subject="Price of hinges", message_id=ID):
    head = f"{more}From: {author}\nTo: {SUPPLIER}\nSubject: {subject}\nMessage-ID: {message_id}\n"
    return f"{head}\nWhat would forty of the brass hinges cost, with delivery?\n".encode()


def pitch(more="", author=SUPPLIER):
    """Spam, by its looks."""
    text = PRIZE.format(name="friend", number=7, link="https://prize.example.net/claim")
    return f"{more}From: {author}\nTo: {ANN}\nSubject: YOU HAVE WON!!!\n\n{text}".encode()


def answer(more="", author=SUPPLIER, message_id=ID):
    return pitch(f"{more}In-Reply-To: {message_id}\n", author)


def names(verdict):
    return {reason.name for reason in verdict.reasons}


class Site:
    def __init__(self, folder, config=""):
        self.config = folder / "postsift.toml"
        self.config.write_text(f'state = "state"\n{config}')
        self.settings = settings = load_settings(self.config)
        self.store, self.memory = site_store(settings), PeopleMemory()
        carry(settings)
        self.memory.load(settings)
        self.people = self.memory.people(settings)
        self.scorer = Scorer.open(None, self.store, site_config(settings))
        checks = site_checks(settings, use_dns=False)._replace(people=self.people)
        self.pipeline = Pipeline(checks, self.scorer, Policy(settings))

    def send(self, raw=None, to=(SUPPLIER,), login=ANN, sender=ANN, score=0.0):
        """Whether it was let through."""
        envelope = Envelope("milter", sender=sender, recipients=to, login=login, outgoing=True)
        verdict = Verdict(Action.ACCEPT, Cause.OUTGOING, score, tag_at=5.0)
        if not (may_send := self.people.may_send(envelope)):
            verdict = Verdict(Action.DEFER, Cause.OUTGOING_LIMIT)
        self.people.note_outgoing(raw or enquiry(), envelope, verdict)
        return may_send

    def receive(self, raw, *to, found=(), sender=SUPPLIER):
        envelope = Envelope("milter", "192.0.2.1", sender, to or (ANN,))
        return self.pipeline.decide(read_mail(raw), envelope, LookedUp(found))

    def facts(self, raw, *to, **more):
        """Those that correspondents add."""
        verdict = self.receive(raw, *to, **more)
        return {str(each.fact) for each in verdict.findings if each not in more.get("found", ())}

    def teach(self, label, user, *messages):
        learner = Learner(self.store, self.scorer.model, self.scorer.config)
        learner.learn(messages, Label(label), user)
        self.scorer.refresh()

    def sync(self, store=None):
        keeper = PeopleKeeper(self.memory, store or daemon_store(self.settings), None)
        keeper.sync()
        if self.settings.database:
            carry(self.settings)
            keeper.sync()
