import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spam_model.errors import PostsiftError
from spam_model.training.csv_rows import read_rows

ROWS = [("Lunch, then?", False), ("Win £5 now", True), ("no", False)]
PLAIN = 'ham,"Lunch, then?"\nspam,Win £5 now\nham,no\n'


@pytest.fixture(scope="module")
def rows_of(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"

    def read(content, *options, **columns):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_rows(path, *options, **columns)

    return read


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        "\ufeffLabel,Text\r\n" + PLAIN.replace("\n", "\r\n"),
        "My texts\nExported,today\n\nlabel,text\n,\n" + PLAIN + "\n,\nham,\n",
        "label,text\n" + PLAIN.replace("spam", "label,text\nspam"),
        "ham,Lunch, then?\nspam,Win £5 now\nham,no",
        "v1,v2,,,\nham,Lunch, then?,,\nspam,Win £5 now,,,\nham,no,,,\n",
        "HAM\tLunch, then?\n Spam \tWin £5 now\nNon-Spam\tno\n",
        "sep=;\ntext;spam\nLunch, then?;FALSE\nWin £5 now;true\nno;False\n",
        "Lunch, then?|0\nWin £5 now|1.0\nno|0\n",
        'id,message,label\n0,"Lunch, then?",0\n1,Win £5 now,1\n2,no,0\n',
        'Export\nsentence,y\n"Lunch, then?",no\nWin £5 now,yes\nno,no\n',
        '7,"Lunch, then?",ham,Mon\n8,Win £5 now,junk,Mon\n9,no,not spam,Tue\n',
        'ham,"Lunch, then?",Mon\nspam,Win £5 now,Mon\nham,no,Tue\n',
        'ham,"Lunch, then?",1/2,ok\nspam,Win £5 now,1/3,\nham,no,1/4,\n',
        '"Lunch, then?",ham,\nWin £5 now,spam,checked\nno,ham,\n',
        'text,spam\n"Lunch, then?",ham\nWin £5 now,spam\nno,ham\n',
        'text,label,predicted\n"Lunch, then?",0,spam\nWin £5 now,1,ham\nno,0,ham\n',
        'text,is_ham\n"Lunch, then?",1\nWin £5 now,0\nno,1\n',
        ',label,text,label_num\n0,ham,"Lunch, then?",0\n1,spam,Win £5 now,1\n2,ham,no,0\n',
    ],
)
def test_a_table_as_people_save_it_gives_the_same_rows(rows_of, content):
    assert rows_of(content) == ROWS


@pytest.mark.parametrize("texts", [['"Hi" she said', "b"], ['"Open', "middle", 'close"']])
def test_bare_quotes_are_text(rows_of, texts):
    assert rows_of("".join(f"ham\t{text}\n" for text in texts)) == [(t, False) for t in texts]


def test_a_first_row_that_may_be_data_is_not_dropped_silently(rows_of, caplog):
    assert rows_of("spma,Buy this\n" + PLAIN) == ROWS
    assert "Line 1" in caplog.text


@pytest.mark.parametrize(("label", "text"), [("Bad", "note"), ("2", "3")])
def test_columns_can_be_named_or_numbered(rows_of, label, text):
    content = "read,bad,note,link\n1,0,Hi,https://example.org/1\n1,1,Win,https://example.org/2\n"
    assert rows_of(content, label=label, text=text) == [("Hi", False), ("Win", True)]


@pytest.mark.parametrize("column", ["nothing", "0", "9", "²"])
def test_a_column_that_is_not_there_is_an_error(rows_of, column):
    with pytest.raises(PostsiftError, match=r"no one column is|no column of text"):
        rows_of("text,label\nHi,ham\n", text=column)


@pytest.mark.parametrize("commas", [1, 9000])
def test_unquoted_separators_in_every_row_stay_in_the_text(rows_of, commas):
    texts = ["hi, there, you", "win" + ", now" * commas]
    assert rows_of("label,text\n" + "".join(f"ham,{t}\n" for t in texts)) == [
        (t, False) for t in texts
    ]


def test_a_subject_column_goes_before_the_text(rows_of):
    assert rows_of("Subject,Message,Spam/Ham\nHi,Buy this,spam\n") == [("Hi\nBuy this", True)]


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_must_be_named(rows_of, encoding):
    with pytest.raises(PostsiftError, match="--encoding"):
        rows_of(PLAIN.encode(encoding))
    assert rows_of(PLAIN.encode(encoding), encoding) == ROWS


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no column of labels"),
        ("just\nsome,text\n", "no column of labels"),
        (PLAIN + "maybe,what\n", "line 4: 'maybe' is not a label"),
        (PLAIN + ",what\n", "line 4: '' is not a label"),
        ("good,a\ngood,b\nspam,c\n", "line 1: 'good' is not a label"),
        ("verdict,mail\nphish,a\npromo,b\nham,c\n", "line 1: 'verdict' is not a label"),
        ("label,text,replied\nok,hello,1\nbad,win,0\n", "line 2: 'ok' is not a label"),
        ("0,1,hello\n1,1,there\n1,0,you\n", "columns 1 and 2.*--label-column"),
        ("text,spam\na,n/a\nb,1\n", "line 2: 'n/a' is not a label"),
        ("label,text\nmaybe,a\nham,b\n", "line 2: 'maybe' is not a label"),
        ("text,spam\n", "no column of text"),
        ("id,label\n7,ham\n8,spam\n", "no column of text"),
        (b"PK\x03\x04\x14\x00\xa4", "workbook"),
    ],
)
def test_what_is_unclear_is_an_error_that_says_where(rows_of, content, words):
    with pytest.raises(PostsiftError, match=words):
        rows_of(content)


TEXTS = st.text('xyz ,;|"\n', max_size=12).map(lambda text: f"x{text}z")


@given(
    st.lists(st.tuples(TEXTS, st.booleans()), min_size=1), st.sampled_from(",;\t"), st.booleans()
)
def test_whatever_csv_writes_is_read_back(rows_of, rows, separator, label_first):
    table = [("text", "label"), *((text, "spam" if spam else "ham") for text, spam in rows)]
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows(
        row[::-1] if label_first else row for row in table
    )
    assert rows_of(out.getvalue()) == rows
