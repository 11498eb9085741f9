"""A column's name as rule text has it, so that data without the column can be traced to a line."""


class Mention(str):
    """The name itself, for every other purpose: two models that differ only in layout are equal."""

    line: int


def mention(name: str, line: int) -> str:
    mentioned = Mention(name)
    mentioned.line = line
    return mentioned


def where_mentioned(name: str) -> str:
    """What a message adds after the name."""
    return f" (line {name.line} of the rules)" if isinstance(name, Mention) else ""
