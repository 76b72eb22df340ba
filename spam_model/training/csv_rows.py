"""Reads labelled short texts from a table, as spreadsheets and data sets save them.

The separator and the columns are told by where the labels are. A row that cannot be understood
raises PostsiftError with its line number, since a guess could teach the wrong class.
"""

import csv
import io
import os
import re
import unicodedata
from itertools import zip_longest
from pathlib import Path

import pandas as pd

from spam_model.errors import PostsiftError
from spam_model.mailboxes.message import warn

MAX_FILE_BYTES = 256 << 20
# Cells past this are taken for the unquoted rest of the last one.
MAX_COLUMNS = 64
MAX_TITLE_ROWS = 10
SAMPLE_CHARACTERS = 200_000
SEPARATORS = ("\t", ",", ";", "|")

_CLASSES = {"spam": True, "junk": True} | dict.fromkeys(("ham", "nonspam", "notspam"), False)
_ANSWERS = dict.fromkeys(("1", "true", "yes"), True) | dict.fromkeys(("0", "false", "no"), False)
_LABELS = _CLASSES | _ANSWERS
_LABEL_NAMES = {"label", "labels", "class", "category", "target", "type", "v1", "spam", "isspam"}
# Under these names, 1 and true mean ham.
_HAM_NAMES = {"ham", "isham", "nonspam", "notspam"}
_TEXT_NAMES = {"text", "message", "messagebody", "body", "sms", "content", "emailtext", "v2"}
_COLUMN_NAMES = _LABEL_NAMES | _HAM_NAMES | _TEXT_NAMES
_JOINED_ROW = re.compile(r"(?i)\n(?:ham|spam)\t|\t(?:ham|spam)\n")
_FIX = "each row needs a text and a label: ham, spam, non-spam, 0, 1, true or false"

Rows = dict[int, list[str]]
"""The cells of each row that is not empty, by line number."""


def read_rows(
    path: str | os.PathLike[str],
    encoding: str | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
) -> list[tuple[str, bool]]:
    """(text, whether it is spam) for each row that has a text, in the file's order."""
    try:
        content = _decoded(Path(path), encoding or "utf-8")
        sample = content[:SAMPLE_CHARACTERS]
        separator = max(
            SEPARATORS, key=lambda mark: _labelled(_split(sample, mark, csv.QUOTE_NONE))
        )
        return _labelled_texts(_rows(content, separator), separator)
    except OSError as error:
        raise PostsiftError(f"{path}: {error.strerror}; name a CSV file") from error
    except PostsiftError as error:
        raise PostsiftError(f"{path}: {error}") from error


def _decoded(path: Path, encoding: str) -> str:
    with path.open("rb") as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise PostsiftError(f"larger than {MAX_FILE_BYTES >> 20} MB; split it and repeat --csv")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise PostsiftError("a workbook or an archive; save or unpack it as CSV")
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise PostsiftError(f"unknown encoding {encoding!r}; try --encoding cp1252") from None
    except UnicodeError:
        raise PostsiftError(
            f"not {encoding} text; name its encoding, such as --encoding latin-1, cp1252 or utf-16"
        ) from None


def _rows(content: str, separator: str) -> Rows:
    """Quotes are CSV's own where they can be, and else part of the text."""
    try:
        rows = _split(content, separator, csv.QUOTE_MINIMAL)
    except csv.Error:
        return _split(content, separator, csv.QUOTE_NONE)
    # Tab-separated files are rarely quoted, and two stray quotes would join the rows between.
    if separator == "\t" and any(_JOINED_ROW.search(c) for cells in rows.values() for c in cells):
        return _split(content, separator, csv.QUOTE_NONE)
    return rows


def _split(content: str, separator: str, quoting: int) -> Rows:
    csv.field_size_limit(MAX_FILE_BYTES)
    lines = io.StringIO(content, newline=None)
    reader = csv.reader(lines, delimiter=separator, quoting=quoting, strict=True)  # type: ignore[arg-type]
    rows, line = {}, 1
    for cells in reader:
        if len(cells) > MAX_COLUMNS:
            cells[MAX_COLUMNS - 1 :] = [separator.join(cells[MAX_COLUMNS - 1 :])]
        if "".join(cells).strip():
            rows[line] = cells
        line = reader.line_num + 1
    return rows


def _key(cell: str) -> str:
    """A label or column name without its case, spaces, quotes and hyphens."""
    return re.sub(
        r"[\s\"'_]+|(?<=[a-z])-|\.0*$", "", unicodedata.normalize("NFKC", cell[:40]).lower()
    )


def _labelled(rows: Rows) -> int:
    return sum(len(cells) > 1 and any(_key(c) in _LABELS for c in cells) for cells in rows.values())


def _labelled_texts(rows: Rows, separator: str) -> list[tuple[str, bool]]:
    columns = zip_longest(*rows.values(), fillvalue="")
    table = pd.DataFrame(dict(enumerate(columns)), index=list(rows), dtype=object)
    keys = table.map(_key)
    if table.shape[1] < 2 or not keys.isin(list(_LABELS)).any(axis=None):
        raise PostsiftError(f"found no column of labels; {_FIX}")
    label = _label_column(keys)
    start = _first_data_line(keys, label)
    header = _header(keys.loc[: start - 1], label)
    # Files that were joined together repeat their header.
    is_data = (keys.index >= start) & (keys != header).any(axis=1)
    table, labels = table[is_data], keys.loc[is_data, label]
    for line in labels.index[~labels.isin(list(_LABELS))]:
        cell = table.loc[line, label][:40]
        raise PostsiftError(f"line {line}: {cell!r} is not a label; {_FIX}")

    meanings = _LABELS
    if header[label] in _HAM_NAMES:
        meanings = _CLASSES | {answer: not yes for answer, yes in _ANSWERS.items()}
    texts = _texts(table, header, label, separator)
    found = [(text, meanings[key]) for text, key in zip(texts, labels, strict=True) if text]
    # A column of row numbers is no text.
    if all(text.isdigit() for text, _ in found):
        raise PostsiftError(f"found no column of text; {_FIX}")
    return found


def _label_column(keys: pd.DataFrame) -> int:
    """The column that is mostly labels; of several, one of class names or with a fitting name."""
    counts = keys.isin(list(_LABELS)).sum()
    columns = list(counts.index[counts > counts.max() / 2])
    worded = [c for c in columns if keys[c].isin(list(_CLASSES)).sum() > counts[c] / 2]
    top = keys.head(MAX_TITLE_ROWS + 1)
    named = [c for c in worded or columns if top[c].isin(_LABEL_NAMES | _HAM_NAMES).any()]
    columns = named or worded or columns
    columns = [column for column in columns if counts[column] >= counts[columns].max() - 1]
    meanings = keys[columns].map(_LABELS.get).dropna()
    if (meanings.nunique(axis=1) > 1).any():
        numbers = " and ".join(str(column + 1) for column in columns)
        raise PostsiftError(f"columns {numbers} could each be the label; name only one 'label'")
    return int(columns[0])


def _first_data_line(keys: pd.DataFrame, label: int) -> int:
    lines = keys.index[keys[label].isin(list(_LABELS))]
    # In "text,spam" over ones and zeros, the column's name is itself a label.
    first, rest = keys.loc[lines[0]], keys.loc[lines[1:], label]
    is_name = rest.isin(list(_ANSWERS)).any() or (rest.empty and first.isin(_TEXT_NAMES).any())
    if first[label] in _CLASSES and is_name and rest.isin([*_ANSWERS, first[label]]).all():
        return int(lines[0]) + 1
    above = keys.loc[: lines[0] - 1]
    headers = above.index[above.isin(_COLUMN_NAMES).any(axis=1) & (above[label] != "")]
    if len(headers):
        return int(headers[-1]) + 1
    # Rows of some other label at the top must not pass for a title.
    repeated = above[label].duplicated() & (above[label] != "") & ((above != "").sum(axis=1) > 1)
    return int(above.index[0] if len(above) > MAX_TITLE_ROWS or repeated.any() else lines[0])


def _header(above: pd.DataFrame, label: int) -> pd.Series:
    """The names of the columns, all empty if there is no header."""
    named = above[(above[label] != "") & ((above != "").sum(axis=1) > 1)]
    if named.empty:
        return pd.Series("", index=above.columns)
    if not named.iloc[-1].isin(_COLUMN_NAMES).any():
        warn(f"Line {named.index[-1]} of the table has no label, so it is taken for its header.")
    return named.iloc[-1]


def _texts(table: pd.DataFrame, header: pd.Series, label: int, separator: str) -> list[str]:
    others = [column for column in table.columns if column != label]
    named = [column for column in others if header[column] in _TEXT_NAMES]
    text = max(named or others, key=lambda column: table[column].map(len).sum())
    # An unquoted separator spills the text into columns that have no name or that most rows lack.
    spill = [text]
    for column in others[others.index(text) + 1 :]:
        nameless = not header[column] or header[column].startswith("unnamed")
        full = table[column].ne("").all()
        if column != spill[-1] + 1 or not nameless or (full and not header[text]):
            break
        spill.append(column)
    texts = [separator.join(filter(None, cells)) for cells in table[spill].to_numpy()]
    for subject in header.index[(header == "subject") & (header.index != text)]:
        texts = [f"{a}\n{b}" for a, b in zip(table[subject], texts, strict=True)]
    return [text.strip() for text in texts]
