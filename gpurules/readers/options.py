"""The settings that settle what a file leaves ambiguous."""

import io
from dataclasses import dataclass, field

from gpurules.errors import InputError

_CHOICES = {
    "format": ("csv", "tsv", "jsonl", "parquet", "xlsx", "arff", "svmlight", "num", "fasttext"),
    "values": ("present", "numbers"),
    "quotes": ("csv", "text"),
    "decimal_mark": (".", ","),
    "date_order": ("dmy", "mdy"),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each field ``foo_bar`` is the option ``--foo-bar``. ``None`` means: tell from the file."""

    format: str | None = field(
        default=None, metadata={"help": f"The file's format: {', '.join(_CHOICES['format'])}."}
    )
    sheet: str | None = field(default=None, metadata={"help": "The sheet of a workbook to read."})
    encoding: str | None = field(
        default=None, metadata={"help": "The file's text encoding, such as utf-8 or cp1251."}
    )
    delimiter: str | None = field(
        default=None, metadata={"help": "What separates cells: one character, or 'tab'."}
    )
    quotes: str | None = field(
        default=None,
        metadata={"help": "Whether double quotes enclose cells (csv) or are plain text (text)."},
    )
    header_line: int | None = field(
        default=None, metadata={"help": "The line that names the columns, counted from 1."}
    )
    decimal_mark: str | None = field(
        default=None, metadata={"help": "The decimal mark in numbers: '.' or ','."}
    )
    date_order: str | None = field(
        default=None, metadata={"help": "How to read 01/02/2024: dmy (day first) or mdy."}
    )
    missing: str | None = field(
        default=None, metadata={"help": "More spellings of a missing value, separated by commas."}
    )
    categories: str | None = field(
        default=None,
        metadata={"help": "Columns that hold categories, not numbers, separated by commas."},
    )
    values: str | None = field(
        default=None,
        metadata={"help": "Whether svmlight's values are numbers, or only say what is present."},
    )
    no_header: bool = field(
        default=False,
        metadata={"help": "The first row is data. The columns are column_1, column_2, ..."},
    )
    numbers: list[str] | None = field(
        default=None,
        metadata={
            "help": "A column of measurements that look like codes or a counter, or that has 0.05 "
            "where training had 5%, or the reverse. Repeatable."
        },
    )
    weight: str | None = field(
        default=None,
        metadata={"help": "The column of each labelled row's weight. No rule may test it."},
    )

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                allowed = ", ".join(map(repr, choices))
                raise InputError(f"{flag(name)} must be one of {allowed}, not {value!r}")
        if self.header_line is not None and self.header_line < 1:
            raise InputError(f"--header-line counts from 1, so it cannot be {self.header_line}")
        if self.no_header and self.header_line:
            raise InputError("give either --no-header or --header-line, not both")
        if (mark := self.separator) is not None and (
            len(mark) != 1 or not mark.isascii() or mark in '"\r\n'
        ):
            raise InputError(f"--delimiter must be one ASCII character or 'tab', not {mark!r}")
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), self.encoding)
            except (LookupError, ValueError):
                raise InputError(f"--encoding {self.encoding!r} is not a text encoding") from None

    @property
    def spellings_of_missing(self) -> tuple[str, ...]:
        """Never empty if the option is given, since it then replaces what a model remembers."""
        return () if self.missing is None else tuple(listed(self.missing) or [""])

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", r"\t") else self.delimiter


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def listed(value: str | None) -> list[str]:
    """The parts of a comma-separated setting."""
    return [part.strip() for part in (value or "").split(",") if part.strip()]
