import re

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

from milter.admin.importing.conditions import Unconvertible
from milter.admin.importing.patterns import from_delimited, from_perl
from milter.config.patterns import options


@pytest.mark.parametrize(
    ("perl", "written"),
    [
        (r"/a\@b\/c/i", "a@b/c"),
        (r"m{/a/}i", r"\/a/"),
        (r"/\Aa\h(?<n>b){,2}?(?#note)\Z/", r"(?-i)^a[ \t](?:b){0,2}$"),
        (r"/a [ ] b # note/ix", "a[ ]b"),
        (r"/caf\xc3\xa9/i", "café"),
    ],
)
def test_perls_spellings(perl, written):
    assert from_delimited(perl).written() == written


@pytest.mark.parametrize(
    "perl",
    [r"/(a)\1/", "/(?<=a)b/", "/a++/", "/(?>a)/", r"/[\x80-\xff]/", r"/\xe9/", "/(/", "/a/e", "a"],
)
def test_what_re2_lacks_is_refused(perl):
    with pytest.raises(Unconvertible):
        from_delimited(perl).written()


PATTERNS = st.recursive(
    st.sampled_from(["a", "B", ".", r"\.", r"\@", r"\/", "[a-b]", "[^]a]", r"\w", r"\ "]),
    lambda inner: st.builds(
        str.format, st.sampled_from(["{}{}", "{}|{}", "({})+?{}", "^{}(?:{}){{2}}$"]), inner, inner
    ),
    max_leaves=6,
)


@given(PATTERNS, st.sampled_from(["", "i"]), st.lists(st.text("aAbB.@/] ", max_size=6)))
def test_a_converted_pattern_matches_what_it_did(source, flags, texts):
    """For these patterns, Python's re agrees with Perl."""
    converted = re2.compile(from_perl(source, flags).written(), options())
    original = re.compile(source, re.IGNORECASE if flags else 0)
    assert [bool(converted.search(t)) for t in texts] == [bool(original.search(t)) for t in texts]
