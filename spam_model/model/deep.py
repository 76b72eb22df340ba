"""The deep part: a second opinion on the wide part's logit, from either kind of network.

Its say fades out where the wide part leaves no doubt, and there the network is not run at all. The
fade is gentle enough, and the disagreement bounded, so that the result always rises with either
logit.
"""

from spam_model.model.dense import Dense
from spam_model.model.network import Network

DeepPart = Dense | Network

SURE_HAM_LOGIT, SURE_SPAM_LOGIT = -7.0, 11.0
FADE_LOGITS = 4.0
MAX_DISAGREEMENT_LOGITS = 6.0
MAX_SHARE = 0.4
"""The most say that training gives. With more, the result could fall as the wide logit rises."""


def in_doubt(wide: float) -> bool:
    return SURE_HAM_LOGIT < wide < SURE_SPAM_LOGIT


def second_opinion(wide: float, deep: float, share: float) -> float:
    """What to add to the wide logit, for a deep part with this `share` of the say."""
    doubt = min(wide - SURE_HAM_LOGIT, SURE_SPAM_LOGIT - wide, FADE_LOGITS) / FADE_LOGITS
    disagreement = max(-MAX_DISAGREEMENT_LOGITS, min(deep - wide, MAX_DISAGREEMENT_LOGITS))
    return share * max(0.0, doubt) * disagreement
