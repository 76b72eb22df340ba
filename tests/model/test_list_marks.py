"""What a mailing list adds to a message does not change its words."""

import pytest

from spam_model.features.extraction import extract
from spam_model.reading import read_mail

LIST = "List-Id: Garden <garden.lists.example.org>\nList-Post: <mailto:garden@lists.example.org>\n"
RULE = "_" * 47
FOOTERS = [
    f"{RULE}\nGarden mailing list\ngarden@lists.example.org\nhttps://lists.example.org/listinfo/g",
    f"{RULE}\nGarden mailing list -- garden@lists.example.org\n"
    "To unsubscribe send an email to garden-leave@lists.example.org",
    '-- \nYou received this message because you are subscribed to the Google Groups "garden" group.'
    "\nTo unsubscribe from this group and stop receiving emails from it, send an email to "
    "garden+unsubscribe@example.com.\nTo view this discussion visit https://example.com/d/1.",
]


def words(subject, text, head=LIST):
    return extract(read_mail(f"{head}Subject: {subject}\n\n{text}\n".encode())).tokens.text


@pytest.mark.parametrize("footer", FOOTERS)
def test_the_tag_and_the_footer_are_left_out(footer):
    assert words("Re: [Garden] Roses", f"Prune now.\n{footer}") == words("Re: Roses", "Prune now.")


@pytest.mark.parametrize("footer", FOOTERS)
def test_no_pitch_hides_in_a_footer(footer):
    first, rest = footer.split("\n", 1)
    for text in (f"{footer}\nBuy cheap pills", f"{first}\nBuy cheap pills\n{rest}"):
        assert "Buy cheap pills" in words("Roses", f"Prune now.\n{text}")


def test_other_tags_and_other_mail_keep_their_words():
    assert "[Winner]" in words("[Winner] Roses", "Prune now.")
    assert "mailing list" in words("Roses", f"Prune now.\n{FOOTERS[0]}", head="")
