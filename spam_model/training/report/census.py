"""Counts the lengths and words of mail as it streams by, in bounded memory."""

import math
import re
from collections import Counter

from spam_model.reading.mail import Mail

MAX_VOCABULARY_WORDS = 200_000
MAX_COUNTED_CHARS = 4000
CLOUD_WORDS = 60

# Kana and Chinese characters. They are written without spaces, so a pair stands for a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Links and addresses are matched only to be passed over.
_WORD = re.compile(rf"(?:://|www\.|@)\S*|https?|([{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}]{{3,18}})")


class Census:
    """Each attribute has one entry for ham (False) and one for spam (True)."""

    def __init__(self) -> None:
        self.lengths: dict[bool, list[int]] = {False: [], True: []}
        """The characters of visible text in each message."""
        self._words: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}

    def add(self, mail: Mail, spam: bool) -> None:
        self.lengths[spam].append(len(mail.text))
        text = f"{mail.subject}\n{mail.text[:MAX_COUNTED_CHARS]}".lower()
        words = self._words[spam]
        words.update(set(_WORD.findall(text)) - {""})
        if len(words) > MAX_VOCABULARY_WORDS:
            self._words[spam] = Counter(dict(words.most_common(MAX_VOCABULARY_WORDS // 2)))

    def telling_words(self, spam: bool) -> list[tuple[str, float]]:
        """The words that set this class apart, with their strength, strongest first.

        Words that both classes use cancel out, so no language needs a list of stop words.
        """
        messages, others = len(self.lengths[spam]), len(self.lengths[not spam])
        strengths = []
        for word, count in self._words[spam].items():
            here = count / messages
            there = (self._words[not spam][word] + 1) / (others + 2)
            if here > there:
                strengths.append((word, math.sqrt(here) * math.log(here / there)))
        return sorted(strengths, key=lambda entry: (-entry[1], entry[0]))[:CLOUD_WORDS]
