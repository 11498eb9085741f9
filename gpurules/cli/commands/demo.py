"""``demo``: two small jobs on data that every installation has."""

import importlib
import inspect
import re
from typing import TYPE_CHECKING, Any

from gpurules.cli import options, terminal
from gpurules.cli.learners import make_estimator, timed_fit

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


if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

FOLDS = 4
"""One of these is held out."""
RULES_SHOWN_PER_CLASS = 2


def demo(backend: options.Backend = "auto") -> None:
    """Learn and test rules on text and on a table, offline."""
    from sklearn.datasets import load_wine

    text_learner = make_estimator(None, [], backend)
    terminal.result("Text: which SciPy subpackage is this docstring from?\n")
    _train_and_test(text_learner, *scipy_docstrings())

    wine = load_wine()
    terminal.result("\n\nA table, with RIPPER: which cultivar is this wine from?\n")
    cultivars = wine.target_names[wine.target]
    table_learner = make_estimator("ripper", [], backend)
    _train_and_test(table_learner, wine.data, cultivars, feature_names=wine.feature_names)


def _train_and_test(estimator: Any, X: Any, y: Any, **extras: Any) -> None:
    import numpy as np

    from gpurules.evaluation import evaluate
    from gpurules.evaluation.metrics.scoring import take
    from gpurules.evaluation.metrics.splitting import assign_folds

    held_out = assign_folds(y, FOLDS) == 0
    train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    report = timed_fit(estimator, take(X, train), take(y, train), **extras)
    summary = evaluate(estimator, take(X, test), take(y, test))
    terminal.result(_best_rules(estimator.rules_))
    terminal.result(f"\nLearned {report}")
    terminal.result(
        f"On {len(test)} held-out rows: accuracy {summary.accuracy:.1%}, "
        f"kappa {summary.kappa:.2f}, macro F1 {summary.macro_f1:.2f}"
    )


def _best_rules(rules: "RuleSet") -> str:
    """The rules of each class that are right most often, net of their errors."""
    ranked = sorted(rules, key=lambda rule: 2 * rule.errors - rule.covered)
    by_class = ([rule for rule in ranked if rule.label == label] for label in rules.classes)
    shown = [rule for own in by_class for rule in own[:RULES_SHOWN_PER_CLASS]]
    lines = [str(rule) for rule in rules if rule in shown]
    if len(shown) < len(rules):
        lines.append(f"... and {terminal.counted(len(rules) - len(shown), 'more rule')}")
    else:
        lines += map(str, rules.defaults)
    return "\n".join(lines)
