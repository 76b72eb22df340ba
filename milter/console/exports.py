"""Tables for a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping

from starlette.responses import Response

from milter.records.printable import printable

# In much of the world a spreadsheet cuts a line at each semicolon, whatever the quotes say.
_FORMULA_START = re.compile(r"""(^|[;,])(?=[\s"]*[=+\-@＝＋－＠])""")


def as_csv(name: str, rows: Iterable[Mapping[str, object]]) -> Response:
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    for number, row in enumerate(rows):
        if not number:
            writer.writerow(row)
        writer.writerow(inert(each) if isinstance(each, str) else each for each in row.values())
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(file.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


def inert(text: str) -> str:
    """An apostrophe goes before whatever a spreadsheet could take for a formula."""
    return _FORMULA_START.sub(r"\1'", printable(text))
