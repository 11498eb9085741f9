"""PMML run in JPMML-Evaluator, as a separate Java process, and exported Python."""

import itertools
import os
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from functools import lru_cache
from unittest import mock

import pytest

from tests.export.programs import program
from tests.export.search_engines import QUICK_START


def load_python(rules, function="predict"):
    namespace = {}
    exec(compile(rules.to_python().encode(), "export.py", "exec"), namespace)
    return namespace[function]


def run_python(rules, table, output="label", label=None, reasons=3):
    rows = table.to_series() if rules.schema.kind == "text" else table.iter_rows(named=True)
    if output == "label":
        return list(map(load_python(rules), rows))
    if output == "probability":
        return [own[label] for own in map(load_python(rules, "predict_proba"), rows)]
    function, most = load_python(rules, output), [reasons] * (output == "reasons")
    return [function(row, label, *most) for row in rows]


@contextmanager
def jpmml():
    program("java")
    package = pytest.importorskip("jpmml_evaluator", reason="install the extra 'engines'")
    with mock.patch.dict(os.environ, JAVA_TOOL_OPTIONS=" ".join(QUICK_START)):
        backend = package.make_backend("py4j")

    @lru_cache(1)
    def load(document):
        return package.make_evaluator(document.encode(), backend=backend)

    def run(rules, table, output="label", label=None, reasons=3):
        evaluator = load(rules.to_pmml(label=label, reasons=reasons))
        inputs = [field.getName() for field in evaluator.getInputFields()]
        targets = [field.getName() for field in evaluator.getTargetFields()]
        labels = []
        for row in table.iter_rows(named=True):
            cells = {name: argument(row[name]) for name in inputs}
            result = evaluator.evaluate(cells, nan_as_missing=False)
            if output == "reasons":
                codes = (result.get(f"reason({rank + 1})") for rank in range(reasons))
                labels.append([code for code in codes if code is not None])
            elif output != "label":
                labels.append(result[f"{output}({label})"])
            elif rules.label_form == "single":
                labels.append(result[targets[0]])
            else:
                has = [result[f"label({label})"] for label in rules.classes]
                assert set(has) <= {True, False}
                labels.append(list(itertools.compress(rules.classes, has)))
        return labels

    try:
        yield run
    finally:
        backend.destroyGateway()


def argument(cell):
    """PMML's dates have no zone."""
    if isinstance(cell, datetime):
        return (cell.astimezone(UTC) if cell.tzinfo else cell).replace(tzinfo=None).isoformat()
    return datetime.combine(cell, time()).isoformat() if isinstance(cell, date) else cell
