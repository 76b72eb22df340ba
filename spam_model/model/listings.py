"""What a listing on a DNS list adds to a score.

These are points, and no weights of the model. A list is thus worth the same under every model,
and mail from before the site used it cannot teach a model to ignore it.
"""

from dataclasses import replace

from spam_model.findings import Fact, Findings
from spam_model.model.score import Reason, Scale, Score

LISTING_POINTS = {
    Fact.CLIENT_LISTED: 3.0,
    Fact.SENDER_LISTED: 3.0,
    Fact.LINK_LISTED: 3.0,
    Fact.WEAK_LISTING: 2.0,
    Fact.CLIENT_TRUSTED: -0.5,
}


def with_listings(score: Score, findings: Findings, scale: Scale) -> Score:
    reasons = [
        Reason(fact.value, LISTING_POINTS[fact], detail)
        for fact, detail in findings
        if fact in LISTING_POINTS
    ]
    if not reasons:
        return score
    points = score.points + sum(reason.points for reason in reasons)
    against = [reason for reason in reasons if reason.points > 0]
    is_one_list = len({reason.detail.partition(" ")[0] for reason in against}) == 1
    return replace(
        score,
        points=points,
        probability=scale.probability(scale.logit(points)),
        reasons=score.reasons + reasons,
        hearsay_points=sum(reason.points for reason in against) if is_one_list else 0.0,
    )
