import pickle
from email import message_from_bytes, policy

from spam_model.learning.learner import Label
from spam_model.model.score import SPAM_POINTS
from spam_model.scorer import Scorer
from tests.learning.letters import PITCH, flagged, missed


def test_spam_in_the_plain_form_is_not_hidden_by_a_harmless_html_form(starter_model):
    message = message_from_bytes(flagged(), policy=policy.default)
    message.replace_header("Subject", "Seedling rota")
    message.replace_header("From", "marta@example.org")
    message.add_alternative(f"<p>{PITCH}</p>", subtype="html")
    scorer = Scorer(starter_model)
    assert scorer.score(missed()).points < SPAM_POINTS <= scorer.score(message.as_bytes()).points


def test_a_scorer_with_corrections_can_go_to_another_process(learner, store):
    learner.learn([missed()], Label.SPAM)
    score = pickle.loads(pickle.dumps(Scorer.open(state=store).score))
    assert score(missed()).points >= SPAM_POINTS
