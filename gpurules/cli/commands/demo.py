"""``demo``: three small jobs on data that every installation has."""

import importlib
import inspect
import re
from typing import TYPE_CHECKING, Any
from unicodedata import ucd_3_2_0

from gpurules.cli import options, terminal
from gpurules.cli.learners import LearnerOptions, timed_fit
from gpurules.printable import counted

if TYPE_CHECKING:
    from gpurules.rule_set import RuleSet

FOLDS = 4
"""The rows are divided into this many parts, and one of them is held out for the test."""
RULES_SHOWN_PER_CLASS = 2

CHARACTER_KINDS = {"Lu": "uppercase", "Ll": "lowercase", "Nd": "digit"}
"""The labels of three general categories of Unicode. All the others are "other"."""
FIRST_IDEOGRAPH = 0x3400
"""From here on, most characters are named by their number."""

SUBPACKAGES = ("interpolate", "linalg", "ndimage", "optimize", "signal", "special", "stats")
SHORTEST = 100
"""A docstring of fewer characters is a signature or a pointer to another function."""

# Examples and cross-references name the subpackage outright, and so do dotted names.
_TRAILING_SECTIONS = re.compile(
    r"^\s*(See Also|Notes|References|Examples)\n\s*---.*", re.DOTALL | re.MULTILINE | re.IGNORECASE
)
_CODE_LINES = re.compile(r"^.*(>>>|\bimport\b).*$", re.MULTILINE)
# SciPy generates ufunc signatures and linalg's note on batches for one subpackage each.
_GENERATED = re.compile(r"^(\w+\(.*\)$|The documentation is written assuming(.+\n)+)", re.MULTILINE)
_DOTTED_NAMES = re.compile(rf"\b(scipy|{'|'.join(SUBPACKAGES)})(\.\w+)+", re.IGNORECASE)


def demo(backend: options.Backend = "auto") -> None:
    """Learn and test rules on text and on a table, offline."""
    from sklearn.datasets import load_wine

    limits = ["max_rules=3", "max_conditions=3"]
    small_learner = LearnerOptions(settings=limits, backend=backend).estimator()
    terminal.result("Text, in three rules: what kind of Unicode character has this name?\n")
    _train_and_test(small_learner, *character_names())

    text_learner = LearnerOptions(backend=backend).estimator()
    terminal.result("\n\nLonger text: which SciPy subpackage is this docstring from?\n")
    _train_and_test(text_learner, *scipy_docstrings())

    wine = load_wine()
    terminal.result("\n\nA table, with RIPPER: which cultivar is this wine from?\n")
    cultivars = wine.target_names[wine.target]
    table_learner = LearnerOptions(learner="ripper", backend=backend).estimator()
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
    """A small model is shown whole. Of a large one, each class shows its most useful rules."""
    ranked = sorted(rules, key=lambda rule: 2 * rule.errors - rule.covered)
    by_class = ([rule for rule in ranked if rule.label == label] for label in rules.classes)
    shown = [rule for best in by_class for rule in best[:RULES_SHOWN_PER_CLASS]]
    if len(shown) == len(rules):
        without_settings, _, _ = str(rules).partition("\n\n")
        return without_settings
    lines = [str(rule) for rule in rules if rule in shown]
    return "\n".join([*lines, f"... and {counted(len(rules) - len(shown), 'more rule')}"])


def character_names() -> tuple[list[str], list[str]]:
    """The names of characters, such as CIRCLED DIGIT ONE, and their kinds.

    Every Python has the same copy of Unicode 3.2, so everyone gets the rules that the README shows.
    """
    named = [c for c in map(chr, range(FIRST_IDEOGRAPH)) if ucd_3_2_0.name(c, "")]
    kinds = [CHARACTER_KINDS.get(ucd_3_2_0.category(c), "other") for c in named]
    return [ucd_3_2_0.name(c) for c in named], kinds


def scipy_docstrings() -> tuple[list[str], list[str]]:
    """Return SciPy's docstrings, labelled by subpackage: real text that every installation has.

    Aliases are left out, so that no test document is also a training document.
    """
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
