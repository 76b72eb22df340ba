"""Named evidence that holds for everyone's mail, and the weight that each piece starts from.

A prior is in logits. It is a judgement of how much likelier the fact is in spam than in wanted
mail, not a fit to a corpus; training on a site's own mail moves it. What a spammer can forge
lowers a score only a little. Where one piece comes only with another, its prior is what it adds.
The order of EVIDENCE is part of the model format: add at the end.
"""

from typing import NamedTuple


class Evidence(NamedTuple):
    prior: float
    meaning: str


EVIDENCE = {
    "DKIM_NAMES_FROM": Evidence(-0.6, "a DKIM signature names the From domain"),
    "LINK_TO_FROM": Evidence(-0.6, "a link goes to the From domain"),
    "ONE_CLICK_UNSUBSCRIBE": Evidence(-0.6, "offers one-click unsubscription"),
    "IN_THREAD": Evidence(-0.6, "answers another message"),
    "DELIVERY_REPORT": Evidence(-0.6, "looks like a delivery report"),
    "NAME_FITS_DOMAIN": Evidence(-0.4, "the sender's name is part of the From domain"),
    "LINKS_FOREIGN": Evidence(0.4, "has links, and none goes to the From domain"),
    "LINKS_SHARED": Evidence(1.2, "most links go to shorteners, IP addresses or shared hosting"),
    "LINKS_SHARED_LURE": Evidence(1.4, "it is no long message, and leads only to such places"),
    "LINKS_CHEAP_DOMAIN": Evidence(1.2, "most links go to domains of a much abused ending"),
    "LINKS_ONE_TARGET": Evidence(0.8, "three or more links, all to one foreign address"),
    "LINK_TEXT_MISLEADS": Evidence(0.6, "a link's text names another site than its target"),
    "LINK_HIDES_HOST": Evidence(1.0, "a link hides its host behind a user name"),
    "LINK_NAMES_RECIPIENT": Evidence(0.8, "a link to a foreign site ends in the To address"),
    "FROM_NO_DOMAIN": Evidence(2.0, "From has no real domain"),
    "FROM_SHARED": Evidence(2.0, "From is at a hosting service"),
    "FROM_CHEAP_DOMAIN": Evidence(1.2, "the From domain has a much abused ending"),
    "FROM_RANDOM": Evidence(1.2, "the From address looks like random letters"),
    "FROM_FREE_MAIL": Evidence(0.3, "From is at a free mail service"),
    "FROM_MALFORMED": Evidence(1.0, "From holds a stray comma or several addresses"),
    "FROM_BRAND_UNPROVEN": Evidence(1.8, "From is a brand's, but neither signature nor link is"),
    "NAME_BORROWS_BRAND": Evidence(2.2, "the sender's name is a brand that its domain is not"),
    "NAME_OTHER_DOMAIN": Evidence(1.0, "the sender's name spells out another domain"),
    "NAME_DECORATED": Evidence(1.0, "the sender's name holds emoji or other decoration"),
    "TO_NO_ADDRESS": Evidence(1.0, "To names no address"),
    "REPLY_TO_FREE_MAIL": Evidence(2.2, "Reply-To is a free mail address other than From"),
    "REPLY_TO_FOREIGN": Evidence(0.3, "Reply-To is at another domain than From"),
    "SUBJECT_NAMES_RECIPIENT": Evidence(1.2, "the subject holds the To address"),
    "TEXT_GREETS_ADDRESS": Evidence(0.7, "the text opens with the To address"),
    "SUBJECT_FALSE_REPLY": Evidence(0.6, "the subject says Re:, but it answers nothing"),
    "HIGH_PRIORITY": Evidence(0.6, "marked as high priority"),
    "IMAGES_NO_TEXT": Evidence(2.0, "linked images with next to no text"),
    "IMAGES_BORROWED": Evidence(1.5, "most images come from a public picture host"),
    "ATTACHMENT_RISKY": Evidence(1.8, "an attachment is a program, a web page or a rare archive"),
    "ATTACHMENT_NO_TEXT": Evidence(0.6, "an attachment with next to no text"),
    "HIDDEN_TEXT": Evidence(0.5, "holds text that the reader cannot see"),
    "SPACED_LETTERS": Evidence(0.5, "words are written with spaces between their letters"),
    "DISGUISED_WORDS": Evidence(2.0, "words are disguised with odd or invisible letters"),
    "DKIM_PASS": Evidence(-0.3, "a DKIM signature of the From domain is valid"),
    "SPF_PASS": Evidence(-0.1, "the From domain's SPF record allows the client"),
    "DMARC_PASS": Evidence(-0.2, "DMARC passes"),
    "SPF_FAIL": Evidence(1.0, "the sender's SPF record forbids the client"),
    "DMARC_FAIL": Evidence(1.5, "DMARC fails"),
    "LIMIT_SIZE": Evidence(0.0, "has more bytes or text than are read"),
    "LIMIT_STRUCTURE": Evidence(2.0, "has more parts, nesting or header bytes than are read"),
    "LIMIT_MARKUP": Evidence(1.5, "has more HTML or styles than are followed"),
    "LIMIT_PADDING": Evidence(5.0, "spent the reading limits on what shows nothing"),
    "LIMIT_COST": Evidence(4.0, "took too much time or memory to read in full"),
    "LIMIT_BLANK": Evidence(5.0, "spent the reading limits, and showed no text at all"),
    "THROWAWAY_ENDING": Evidence(1.2, "such an ending is one that wanted mail hardly ever has"),
    "FROM_LOOKALIKE": Evidence(1.3, "the From domain imitates a brand's"),
    "NAME_BRAND_UNCONFIRMED": Evidence(
        0.6, "the name is a brand, and the domain may be its partner"
    ),
    "NAME_ROLE_AT_FREE_MAIL": Evidence(1.2, "a bank or help desk writes from a free mail address"),
    "NAME_RECIPIENT_DOMAIN": Evidence(1.0, "the domain in the sender's name is the recipient's"),
    "LINK_LOOKALIKE": Evidence(1.5, "a link's host imitates a brand's"),
    "LINK_RANDOM_DOMAIN": Evidence(1.0, "most links go to domains of random letters"),
    "TO_MISSING": Evidence(0.8, "has neither To nor Cc"),
    "TO_IS_SENDER": Evidence(0.8, "To repeats the From address under another name"),
    "MESSAGE_ID_MALFORMED": Evidence(0.4, "the Message-ID lacks its @ or its angle brackets"),
    "TEXT_WALLET": Evidence(2.0, "the text gives a cryptocurrency address"),
    "TEXT_FREE_MAIL_CONTACT": Evidence(0.5, "the text gives another free mail address to write to"),
    "TEXT_MESSENGER_CONTACT": Evidence(0.8, "a free mail sender gives a messenger contact"),
    "TYPESET_WORDS": Evidence(0.5, "a newsletter has styled or invisible letters in its words"),
    "SPF_SOFTFAIL": Evidence(0.5, "the sender's SPF record doubts the client"),
    "DKIM_FAIL": Evidence(0.3, "a DKIM signature of the From domain is broken"),
    "REVERSE_DNS_NONE": Evidence(1.2, "the client's address has no name"),
    "REVERSE_DNS_WRONG": Evidence(0.6, "the client's name does not lead back to its address"),
    "HELO_INVALID": Evidence(1.0, "the client greets with no full name, or with ours"),
    "HELO_UNKNOWN": Evidence(0.4, "the client greets with a name that does not exist"),
    "LOCAL_LOOKALIKE": Evidence(5.0, "the From domain imitates one of local_domains"),
    "PROTECTED_NAME": Evidence(5.0, "one of protected_names stands over a stranger's address"),
}
