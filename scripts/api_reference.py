"""Writes docs/api.md from the public names' signatures and docstrings: ``make docs``."""

import ast
import inspect
import itertools
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = ("gpurules", "gpurules.evaluation", "gpurules.readers")
_SECTION = re.compile(r"^(\w+)\n-+\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*?)(?: : (.*))?\n((?: +.*\n?)+)", re.MULTILINE)


def reference() -> str:
    blocks = ["# API reference", "Generated from the docstrings by `make docs`."]
    seen = set()
    for module in map(import_module, MODULES):
        blocks += [f"## {module.__name__}", _prose(module)]
        members = [getattr(module, name) for name in module.__all__]
        # The estimators' docstrings refer to their base classes for the shared parameters.
        members += [base for member in members for base in _bases(member) if _is_estimator(base)]
        for member in members:
            if member not in seen:
                seen.add(member)
                blocks += _member(member)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _member(member: Any) -> Iterator[str]:
    name = member.__name__
    yield f"### {name}"
    if inspect.isfunction(member) or _is_estimator(member):
        call = textwrap.fill(name + _signature(member), 100, subsequent_indent="    ")
        yield f"```\n{call}\n```"
    yield _prose(member)
    if inspect.isclass(member):
        owners = [member] if _is_estimator(member) else [*reversed(_bases(member)), member]
        entries = dict(itertools.chain.from_iterable(map(_attributes, owners)))
        yield _table(["Member", "Meaning"], [[f"`{key}`", text] for key, text in entries.items()])


def _bases(member: Any) -> list[type]:
    inherited = getattr(member, "__mro__", ())[1:]
    return [base for base in inherited if base.__module__.startswith("gpurules.")]


def _is_estimator(member: Any) -> bool:
    return hasattr(member, "get_params")


def _signature(function: Any) -> str:
    """Without annotations: the docstring gives the types in words."""
    own = (p for p in inspect.signature(function).parameters.values() if p.name != "self")
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in own]))


def _attributes(owner: type) -> Iterator[tuple[str, str]]:
    """Each public field, property and method that the class defines, with its docstring."""
    body = ast.parse(inspect.getsource(owner)).body[0].body
    fields = {} if _is_estimator(owner) else getattr(owner, "__dataclass_fields__", {})
    for node, after in itertools.pairwise([*body, None]):
        if isinstance(node, ast.AnnAssign) and (name := ast.unparse(node.target)) in fields:
            # A field's docstring exists only in the source, as the statement after it.
            note = after.value.value if isinstance(after, ast.Expr) else ""
            note = fields[name].metadata.get("help", note)
            if fields[name].init:
                yield f"{name}: {ast.unparse(node.annotation)}", note
        elif isinstance(node, ast.FunctionDef) and (note := ast.get_docstring(node)):
            value = getattr(owner, node.name)
            if not node.name.startswith("_"):
                yield node.name + (_signature(value) if callable(value) else ""), note


def _prose(member: Any) -> str:
    """The docstring, with its NumPy-style sections as tables."""
    text, *sections = _SECTION.split(inspect.cleandoc(member.__doc__ or "").replace("``", "`"))
    tables = [
        _table(
            [title.removesuffix("s"), "Type", "Meaning"],
            [[f"`{name}`", kind, meaning] for name, kind, meaning in _ENTRY.findall(entries)],
        )
        for title, entries in zip(sections[::2], sections[1::2], strict=True)
    ]
    return "\n\n".join([text.strip(), *tables])


def _table(head: list[str], rows: list[list[str]]) -> str:
    def cell(text: str) -> str:
        return " ".join(text.split()).replace("``", "`").replace("|", r"\|")

    lines = (f"| {' | '.join(map(cell, row))} |" for row in (head, ["---"] * len(head), *rows))
    return "\n".join(lines) if rows else ""


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
