"""How the deep part's logit moves the wide part's.

The deep part is a second opinion. Its say fades out where the wide part leaves no doubt, and
there the network is not run at all. The fade is gentle enough, and the disagreement bounded,
so that the result always rises with either logit.
"""

SURE_HAM_LOGIT, SURE_SPAM_LOGIT = -5.0, 9.0
FADE_LOGITS = 3.0
MAX_DISAGREEMENT_LOGITS = 6.0
MAX_SHARE = 0.3


def in_doubt(wide: float) -> bool:
    return SURE_HAM_LOGIT < wide < SURE_SPAM_LOGIT


def correction(wide: float, deep: float, share: float) -> float:
    """What to add to the wide logit."""
    doubt = min(wide - SURE_HAM_LOGIT, SURE_SPAM_LOGIT - wide, FADE_LOGITS) / FADE_LOGITS
    disagreement = max(-MAX_DISAGREEMENT_LOGITS, min(deep - wide, MAX_DISAGREEMENT_LOGITS))
    return share * max(0.0, doubt) * disagreement
