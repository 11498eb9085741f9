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


def asset(name: str) -> Html:
    """One of the style sheets and scripts in this folder."""
    return Html((files("gpurules.evaluation.pages") / name).read_text(encoding="utf-8"))


def _text(text: str) -> str:
    return html.escape(printable(text))
