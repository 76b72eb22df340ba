"""Reads labelled short texts from a table, as spreadsheets and data sets save them.

What is unclear raises PostsiftError, with the line or the option that settles it.
"""

import csv
import io
import re
from itertools import zip_longest
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import pandas as pd

from spam_model.errors import PostsiftError
from spam_model.mailboxes.message import warn

MAX_FILE_BYTES = 256 << 20
MAX_COLUMNS = 64  # further cells are taken for the unquoted rest of the last one
SAMPLE_CHARACTERS = 200_000

_CLASSES = {"spam": True, "junk": True, "ham": False, "nonspam": False, "notspam": False}
_ANSWERS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_LABELS = _CLASSES | _ANSWERS
_HAM_NAMES = {"ham", "isham", "nonspam", "notspam"}  # under these, 1 means ham
_LABEL_NAMES = {"label", "labels", "class", "category", "target", "type", "v1", "spam", "isspam"}
_TEXT_NAMES = {"text", "message", "messagebody", "body", "sms", "content", "emailtext", "v2"}
_JOINED_ROWS = re.compile(r"(?i)\n(?:ham|spam)\t|\t(?:ham|spam)\n")  # by two stray quotes
_FIX = "each row needs a text and a label: ham, spam, non-spam, 0, 1, true or false"


def read_rows(
    path: str | Path, encoding: str | None = None, label: str | None = None, text: str | None = None
) -> list[tuple[str, bool]]:
    """(text, whether it is spam) for each row with a text. A column is a name or a number."""
    try:
        content = _content(Path(path), encoding or "utf-8")
        lines = content[:SAMPLE_CHARACTERS].split("\n")
        separator = max("\t,;|", key=lambda mark: sum(_has_label(x.split(mark)) for x in lines))
        return _labelled_texts(_table(content, separator), separator, label, text)
    except PostsiftError as error:
        raise PostsiftError(f"{path}: {error}") from error


def _content(path: Path, encoding: str) -> str:
    try:
        with path.open(encoding=encoding) as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise PostsiftError(f"{error.strerror}; name a CSV file") from error
    except (LookupError, UnicodeError) as error:
        raise PostsiftError(
            f"not {encoding} text; save a workbook or an archive as CSV, or name the encoding, "
            "such as --encoding latin-1, cp1252 or utf-16"
        ) from error
    if len(content) > MAX_FILE_BYTES:
        raise PostsiftError(f"larger than {MAX_FILE_BYTES >> 20} MB; split it and repeat --csv")
    return content.removeprefix("\ufeff")


def _key(cell: str) -> str:
    """A label or column name without its case, spaces, quotes and hyphens."""
    return re.sub(r"[\s\"'_]+|(?<=[a-z])-|\.0*$", "", normalize("NFKC", cell[:40]).lower())


def _has_label(cells: list[str]) -> bool:
    return len(cells) > 1 and any(_key(cell) in _LABELS for cell in cells)


def _table(
    content: str, separator: str, quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
) -> pd.DataFrame:
    """The rows that are not empty, by line number. If the quotes are not CSV's, they are text."""
    csv.field_size_limit(MAX_FILE_BYTES)
    reader = csv.reader(io.StringIO(content), delimiter=separator, quoting=quoting, strict=True)
    rows, line = {}, 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                cells[MAX_COLUMNS - 1 :] = [separator.join(cells[MAX_COLUMNS - 1 :])]
            if "".join(cells).strip():
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error:
        return _table(content, separator, csv.QUOTE_NONE)
    if separator == "\t" and any(_JOINED_ROWS.search("".join(cells)) for cells in rows.values()):
        return _table(content, separator, csv.QUOTE_NONE)
    if not any(map(_has_label, rows.values())):
        raise PostsiftError(f"found no column of labels; {_FIX}")
    columns = zip_longest(*rows.values(), fillvalue="")
    return pd.DataFrame(dict(enumerate(columns)), index=list(rows), dtype=object)


def _labelled_texts(
    table: pd.DataFrame, separator: str, label_column: str | None, text_column: str | None
) -> list[tuple[str, bool]]:
    keys = table.map(_key)
    counts = keys.isin([*_LABELS]).sum()
    likely = counts.index[counts > counts.max() / 2]
    given = {_key(column) for column in (label_column, text_column) if column}
    header_line, names = _header(keys, counts.idxmax(), given)
    is_data = (keys.index > header_line) & (keys != names).any(axis=1)  # joined files repeat it
    table, keys = table[is_data], keys[is_data]

    label_column = label_column or ("label" if (names == "label").sum() == 1 else None)
    label = _column(label_column, names) if label_column else _label(keys[likely], names)
    for line in keys.index[~keys[label].isin([*_LABELS])]:
        raise PostsiftError(f"line {line}: {table.loc[line, label][:40]!r} is not a label; {_FIX}")
    sizes = {n: (names[n] in _TEXT_NAMES, sum(map(len, table[n]))) for n in table if n != label}
    text = _column(text_column, names) if text_column else max(sizes, key=sizes.__getitem__)

    texts = table[text]
    # An unquoted separator spills the text into columns that have no name, and that some rows lack.
    for n in table.columns[text + 1 :]:
        if (
            n == label
            or not re.match("unnamed|$", names[n])
            or (table[n].all() and not names[text])
        ):
            break
        texts = texts + table[n].map(lambda cell: cell and separator + cell)
    for n in names.index[(names == "subject") & (names.index != text)]:
        texts = table[n] + "\n" + texts
    meanings = _CLASSES | {k: yes != (names[label] in _HAM_NAMES) for k, yes in _ANSWERS.items()}
    found = [(t, meanings[k]) for t, k in zip(map(str.strip, texts), keys[label], strict=True) if t]
    if text == label or all(words.isdigit() for words, _ in found):  # such as row numbers
        raise PostsiftError("found no column of text; name it with --text-column")
    return found


def _header(keys: pd.DataFrame, label: int, given: set[str]) -> tuple[int, pd.Series]:
    """The last line above the data, and the names of the columns, which may all be empty."""
    rows = keys[(keys != "").sum(axis=1) > 1]  # a title has one cell
    labels = rows[label][rows[label].isin([*_LABELS])]
    first = min(labels.index, default=keys.index[0])
    # In "text,spam" over ones and zeros, the column's name is itself a label.
    others = set(labels) - {keys[label][first]}
    is_name = (others and others <= _ANSWERS.keys()) or keys.loc[first].isin(_TEXT_NAMES).any()
    if keys[label][first] in _CLASSES and is_name:
        return first, keys.loc[first]
    above = rows.loc[: first - 1]
    named = above[above.isin(_LABEL_NAMES | _HAM_NAMES | _TEXT_NAMES | given).any(axis=1)]
    if not named.empty:
        return named.index[-1], named.iloc[-1]
    if len(above) != 1:  # several are rows with another label, which is then refused
        return min(above.index, default=first) - 1, pd.Series("", index=keys.columns)
    warn(f"Line {above.index[-1]} of the table has no label, so it is taken for its header.")
    return above.index[-1], above.iloc[-1]


def _column(given: str, names: pd.Series) -> int:
    found = [n for n, name in enumerate(names) if _key(given) in (name or None, str(n + 1))]
    if len(found) != 1:
        raise PostsiftError(f"no one column is {given!r}; give a number from 1 to {len(names)}")
    return found[0]


def _label(keys: pd.DataFrame, names: pd.Series) -> int:
    """Of several columns that hold labels, that which spells them out, or else is named so."""
    ranks = {
        n: (keys[n].isin([*_CLASSES]).any(), names[n] in _LABEL_NAMES | _HAM_NAMES) for n in keys
    }
    best = [n for n in keys if ranks[n] == max(ranks.values())]
    if (keys[best].map(_LABELS.get).nunique(axis=1) > 1).any():
        numbers = " and ".join(str(n + 1) for n in best)
        raise PostsiftError(f"columns {numbers} could each be the label; use --label-column")
    return best[0]
