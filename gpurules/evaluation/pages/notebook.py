"""A rule set as a table for notebooks, which may strip scripts and may have any colours."""

from gpurules.evaluation.pages.rendering import assets, render
from gpurules.rules import Model

SHOWN = 200
"""At most this many rules and defaults are shown, since a notebook stores all its output."""


def rule_table_html(rule_set: Model) -> str:
    """The rules with their training counts, as a fragment that brings its own style."""
    style = assets("rules.css", "notebook.css")
    return render("notebook.html", model=rule_set, most=SHOWN, style=style)
