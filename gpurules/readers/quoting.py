"""Other programs' ways of quoting cells, rewritten as CSV's own."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

_ESCAPED = re.compile(r"""\\([\\'"]|[,;|])""")


def requoted(block: str, delimiter: str) -> str:
    """The reading of these lines in which the most are rows of one width."""
    readings = list(_readings(block, re.escape(delimiter)))
    if len(readings) == 1:
        return block
    return max(readings, key=lambda text: _even_rows(text, delimiter))


def _readings(block: str, delimiter: str) -> Iterator[str]:
    """A tie goes to the earlier."""
    starts, ends = rf"(?<![^\n{delimiter}])", rf"(?=[\n{delimiter}])"
    has_only_escaped = block.count('"') == block.count('\\"')
    if has_only_escaped and re.search(rf"[\n{delimiter}]'", "\n" + block):  # Weka
        yield re.sub(rf"{starts}'((?:[^'\\\n]|\\.)*+)'{ends}", _as_csv, block)
    yield block
    if '\\"' in block or re.search(rf"\\{delimiter}", block):  # MySQL, Spark, R's write.table
        quoted, bare = r'"((?:[^"\\]|\\[\s\S])*+)"', rf'((?:[^\n"\\{delimiter}]|\\.)++)'
        yield re.sub(rf"{starts}(?:{quoted}|{bare}){ends}", _as_csv, block)


def _as_csv(cell: re.Match[str]) -> str:
    return '"' + _ESCAPED.sub(r"\1", cell[cell.lastindex or 0]).replace('"', '""') + '"'


def _even_rows(text: str, delimiter: str) -> int:
    lines = (line + "\n" for line in text.split("\n"))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    widths: Counter[int] = Counter()
    while True:
        try:
            widths.update(map(len, filter(None, reader)))
            return max(widths.values(), default=0)
        except csv.Error:
            continue
