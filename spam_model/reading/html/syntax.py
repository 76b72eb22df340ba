"""Where HTML's tags, comments and raw text begin and end, as patterns for the guard.

They follow the tokenizer of the HTML standard (13.2.5) to the letter, since a guard that ends a tag
elsewhere than the parser guards nothing. White space is these five characters and no others.
"""

SPACE = r"[\t\n\f\r ]"
TAG_NAME = r"[a-zA-Z][^\t\n\f\r />]*+"
NAME_ENDS = r"(?=[\t\n\f\r />])"
GAP = r"[\t\n\f\r /]*+"
ATTRIBUTE_NAME = r"[^\t\n\f\r />][^\t\n\f\r />=]*+"
VALUE = r""""[^"]*+"?|'[^']*+'?|[^\t\n\f\r >]*+"""
ATTRIBUTE = rf"(?:{GAP}{ATTRIBUTE_NAME}(?:{SPACE}*+={SPACE}*+(?:{VALUE})|(?!))?+|(?!))"
COMMENT = r"<!--(?:-?>|(?:[^-]++|-(?!-!?>)|(?!))*+(?:--!?>|\Z))"
BOGUS_COMMENT = r"<(?:[!?]|/(?![a-zA-Z]))[^>]*+>?"

# The same, but they fail on a "<" outside quotes. So they can be tried at every "<" of a document
# in linear time, and what they match is a whole tag in whatever state the parser meets it.
TAME_NAME = r"[a-zA-Z][^\t\n\f\r /<>]*+"
_TAME_VALUE = r""""[^"]*+"|'[^']*+'|(?!["'])[^\t\n\f\r <>]*+"""
TAME_ATTRIBUTE = (
    rf"(?:{GAP}[^\t\n\f\r /<>][^\t\n\f\r /<>=]*+"
    rf"(?:{SPACE}*+={SPACE}*+(?:{_TAME_VALUE})|(?!{SPACE}*+=))|(?!))"
)
