"""The model's judgement of a message that mail programs may show in two forms."""

from collections.abc import Collection

from spam_model.features import Features, extract
from spam_model.model import Judgement, Model
from spam_model.reading.mail import Mail


def judge_mail(model: Model, mail: Mail, facts: Collection[str] = ()) -> tuple[Features, Judgement]:
    """The features of the usual form, and the judgement of whichever form looks worse."""
    features = extract(mail, facts)
    judgement = model.judge(features)
    if mail.other_form and not features.gtube:
        other = model.judge(extract(mail.other_form, facts))
        if other.logit > judgement.logit or other.view.gtube:
            return features, other
    return features, judgement
