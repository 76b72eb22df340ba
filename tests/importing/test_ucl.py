import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milter.admin.importing.rspamd.ucl import parse_ucl
from spam_model.errors import PostsiftError


def test_the_relaxed_syntax():
    text = """a = 1; b: 'it\\'s' # note
    /* one /* two */ */ c "d" { e [x y, 10.0.0.0/8,] }
    f = ${DIR}/g
    h = <<EOD
i
EOD
    .include(try=true) "j"
    """
    assert [leaf[:3] for leaf in parse_ucl(text, "")] == [
        (("a",), "1", 1),
        (("b",), "it's", 1),
        (("c", "d", "e"), "x y", 2),
        (("c", "d", "e"), "10.0.0.0/8", 2),
        (("f",), "${DIR}/g", 3),
        (("h",), "i", 4),
        ((".include",), "j", 7),
    ]


def flat(value, keys=()):
    if isinstance(value, dict) and value:
        return [leaf for key, each in value.items() for leaf in flat(each, (*keys, key))]
    if isinstance(value, list) and value:
        return [leaf for each in value for leaf in flat(each, keys)]
    return [(keys, "" if value in ([], {}) else str(value))]


VALUES = st.recursive(
    st.text() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(st.text(), VALUES, min_size=1, max_size=3), st.sampled_from([None, 2]))
def test_json_is_ucl(document, indent):
    leaves = parse_ucl(json.dumps(document, indent=indent), "")
    assert [leaf[:2] for leaf in leaves] == flat(document)


@given(st.lists(st.sampled_from([*"a{}[]=;,\"'\\#\n .", "/*", "*/", "<<A\n", "a = 1;"])))
def test_any_text_gives_values_or_an_error_with_its_line(pieces):
    text = "".join(pieces)
    try:
        assert all(leaf.line <= text.count("\n") + 1 for leaf in parse_ucl(text, "f"))
    except PostsiftError as error:
        assert str(error).startswith("f, line ")


@pytest.mark.parametrize("text", ["a {" * 1000, "a = " + "[" * 1000])
def test_nesting_is_limited(text):
    with pytest.raises(PostsiftError, match="nested over"):
        parse_ucl(text, "")
