"""PMML run in JPMML-Evaluator and in pypmml, each a separate Java process, and exported Python."""

import itertools
import json
import os
from contextlib import contextmanager
from datetime import date, time
from functools import cache, lru_cache, partial
from pathlib import Path
from unittest import mock
from zipfile import ZipFile

import pytest

from tests.export.programs import program
from tests.export.search_engines import QUICK_START


def load_python(rules, function="predict", typed=False):
    namespace = {}
    exec(compile(rules.to_python(typed=typed).encode(), "export.py", "exec"), namespace)
    return namespace[function]


def run_python(rules, table, output="label", label=None, reasons=3, typed=False):
    rows = table.to_series() if rules.schema.kind == "text" else table.iter_rows(named=True)
    if output == "label":
        return list(map(load_python(rules, typed=typed), rows))
    if output == "probability":
        return [own[label] for own in map(load_python(rules, "predict_proba"), rows)]
    function, most = load_python(rules, output), [reasons] * (output == "reasons")
    return [function(row, label, *most) for row in rows]


@contextmanager
def jpmml():
    program("java")
    package = needed("jpmml_evaluator")
    with mock.patch.dict(os.environ, JAVA_TOOL_OPTIONS=" ".join(QUICK_START)):
        backend = package.make_backend("py4j")

    def load(document):
        evaluator = package.make_evaluator(document.encode(), backend=backend)
        inputs = [field.getName() for field in evaluator.getInputFields()]
        return inputs, lambda rows: [evaluator.evaluate(r, nan_as_missing=False) for r in rows]

    try:
        yield partial(run_pmml, lru_cache(1)(load))
    finally:
        backend.destroyGateway()


@contextmanager
def pypmml():
    program("java")
    package = needed("pypmml")
    package.PMMLContext.getOrCreate(java_opts=QUICK_START)

    def load(document):
        model = package.Model.fromString(document)
        return model.inputNames, partial(predict, model)

    def predict(model, rows):
        """One call with JSON is much quicker, but JSON has neither NaN nor infinities."""
        try:
            text = json.dumps(rows, allow_nan=False)
        except ValueError:
            return [dict(model.predict(row)) for row in rows]
        return json.loads(model.predict(text))

    try:
        yield partial(run_pmml, lru_cache(1)(load))
    finally:
        package.Model.close()


def run_pmml(load, rules, table, output="label", label=None, reasons=3, typed=False):
    document = rules.to_pmml(label=label, reasons=reasons, typed=typed)
    validate_pmml(document)
    inputs, evaluate = load(document)
    rows = table.iter_rows(named=True)
    results = evaluate([{name: argument(row.get(name)) for name in inputs} for row in rows])
    if output == "reasons":
        ranks = [f"reason({rank + 1})" for rank in range(reasons)]
        return [[result[r] for r in ranks if result.get(r) is not None] for result in results]
    if output != "label":
        return [result[f"{output}({label})"] for result in results]
    if rules.label_form == "single":
        (name,) = (name for name in results[0] if name.lstrip("_").startswith("predicted_"))
        return [result[name] for result in results]
    marks = [[result[f"label({label})"] for label in rules.classes] for result in results]
    assert {type(mark) for row in marks for mark in row} == {bool}
    return [list(itertools.compress(rules.classes, row)) for row in marks]


def validate_pmml(document):
    pmml_schema().assertValid(needed("lxml.etree").fromstring(document.encode()))


@cache
def pmml_schema():
    """JPMML ships the XSD of PMML 4.4 in one of its jars."""
    etree, folder = needed("lxml.etree"), Path(needed("jpmml_evaluator").__file__).parent
    with ZipFile(next(folder.glob("dependencies/pmml-model-[0-9]*.jar"))) as jar:
        return etree.XMLSchema(etree.fromstring(jar.read("pmml.xsd")))


def needed(module):
    return pytest.importorskip(module, reason="install the extra 'engines'")


def argument(cell):
    """PMML takes dates and times as strings."""
    return cell.isoformat() if isinstance(cell, date | time) else cell
