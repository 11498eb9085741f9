"""``demo``: two small jobs on data that every installation has."""

from typing import TYPE_CHECKING, Any

from gpurules.cli import options, terminal
from gpurules.cli.corpus import scipy_docstrings
from gpurules.cli.learners import make_estimator, timed_fit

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
    from gpurules.evaluation.metrics.folds import take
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
