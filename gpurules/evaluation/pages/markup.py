"""HTML in which every plain string is escaped, so that users' text can only ever be text."""

import html
from collections.abc import Iterable
from importlib.resources import files
from typing import TypeAlias

from gpurules.printable import printable


class Html(str):
    """Markup that is not escaped again."""


Content: TypeAlias = "str | Iterable[Content] | None"

_VOID = frozenset({"input", "meta"})


def tag(name: str, /, *children: Content, **attributes: object) -> Html:
    """An element. ``class_`` becomes ``class`` and ``aria_label`` ``aria-label``."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_text(str(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    closing = "" if name in _VOID else f"{joined(children)}</{name}>"
    return Html(f"<{name}{written}>{closing}")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    return Html(_text(content) if isinstance(content, str) else "".join(map(joined, content or ())))


def table(head: Iterable[Content], rows: Iterable[Content], **attributes: object) -> Html:
    """In a frame that scrolls sideways, so that a wide table does not widen the page."""
    inner = tag("table", tag("thead", tag("tr", head)), tag("tbody", rows), **attributes)
    return tag("div", inner, class_="frame")


def number(content: Content, name: str = "td", **attributes: object) -> Html:
    """A cell for a figure, or for the heading of figures."""
    return tag(name, content, class_="number", **attributes)


def asset(name: str) -> Html:
    """One of the style sheets and scripts in this folder."""
    return Html((files("gpurules.evaluation.pages") / name).read_text(encoding="utf-8"))


def _text(text: str) -> str:
    return html.escape(printable(text))
