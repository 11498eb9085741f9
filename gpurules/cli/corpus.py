"""Real labelled text that every installation has: SciPy's docstrings, by subpackage."""

import importlib
import inspect
import re

SUBPACKAGES = ("interpolate", "linalg", "ndimage", "optimize", "signal", "special", "stats")
SHORTEST = 100
"""In characters. Anything shorter is a signature or a pointer to another function."""

# Examples and cross-references name the subpackage outright, and so do dotted names.
_TRAILING_SECTIONS = re.compile(
    r"^\s*(See Also|Notes|References|Examples)\n\s*---.*", re.DOTALL | re.MULTILINE | re.IGNORECASE
)
_CODE_LINES = re.compile(r"^.*(>>>|\bimport\b).*$", re.MULTILINE)
# Text that SciPy generates for one subpackage only: ufunc signatures, and linalg's batch note.
_GENERATED = re.compile(r"^(\w+\(.*\)$|The documentation is written assuming(.+\n)+)", re.MULTILINE)
_DOTTED_NAMES = re.compile(rf"\b(scipy|{'|'.join(SUBPACKAGES)})(\.\w+)+", re.IGNORECASE)


def scipy_docstrings() -> tuple[list[str], list[str]]:
    """The documents and their labels. An alias is left out, so no test document is trained on."""
    labels: dict[str, str] = {}
    for subpackage in SUBPACKAGES:
        module = importlib.import_module(f"scipy.{subpackage}")
        for name in sorted(module.__all__):
            member = getattr(module, name)
            text = _without_giveaways(inspect.getdoc(member) or "")
            if callable(member) and len(text) >= SHORTEST:
                labels.setdefault(text, subpackage)
    return list(labels), list(labels.values())


def _without_giveaways(docstring: str) -> str:
    for giveaway in (_TRAILING_SECTIONS, _CODE_LINES, _GENERATED, _DOTTED_NAMES):
        docstring = giveaway.sub("", docstring)
    return docstring
