import json
import math
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import gpurules

TABLE_RULES = "size > 1.5 AND colour != red => 東京\nOTHERWISE => other\n"


@pytest.fixture
def table_model(run):
    Path("rules.txt").write_text(TABLE_RULES, encoding="utf-8")
    return "rules.txt"


def test_the_sql_of_a_fitted_model_runs_on_its_data_file(run, model):
    expression = run("export", model, "--to", "duckdb").out
    found = duckdb.sql(f"SELECT {expression} FROM read_csv('notes.csv', header = true)").fetchall()
    assert list(map(list, found)) == run("predict", model, "notes.csv").rows()[1:]


@pytest.mark.parametrize("form", ["duckdb", "postgresql", "sqlite", "pmml", "python"])
def test_a_file_holds_what_the_method_gives(run, table_model, form):
    rules = gpurules.load(table_model)
    source = getattr(rules, f"to_{form}")() if form in ("pmml", "python") else rules.to_sql(form)
    done = run("export", table_model, "--to", form, "-o", "out")
    assert (done.code, done.out, done.err) == (0, "", "")
    assert Path("out").read_text(encoding="utf-8") == source.removesuffix("\n") + "\n"
    assert run("export", table_model, "--to", form.upper()).out.encode() == Path("out").read_bytes()


def test_queries_are_json_on_the_field_that_text_names(run, model):
    rules = gpurules.load(model)
    entries = json.loads(run("export", model, "--to", "lucene", "--text", "body").out)
    assert {e["label"]: e["query"] for e in entries} == rules.to_lucene(text_column="body")
    export = json.loads(run("export", model, "--to", "elasticsearch", "--text", "body").out)
    assert export == rules.to_elasticsearch(text_column="body")
    assert list(export["index"]["mappings"]["properties"]) == ["body"]


def test_exported_python_runs_with_nothing_installed(run, model):
    assert run("export", model, "--to", "python", "-o", "topics.py").code == 0
    script = "import runpy; print(runpy.run_path('topics.py')['predict']('My BIKE'))"
    assert (
        subprocess.check_output([sys.executable, "-I", "-S", "-c", script], text=True) == "ride\n"
    )


def test_a_refusal_leaves_the_old_file(run, model):
    Path("out.sql").write_text("old")
    run("export", model, "--to", "sqlite", "-o", "out.sql").assert_refused("DuckDB and PostgreSQL")
    assert Path("out.sql").read_text() == "old"


def test_bad_requests(run, model, table_model):
    run("export", model, "--to", "sql").assert_refused("duckdb")
    run("export", model, "--to", "python", "-o", model).assert_refused("also an input")
    run("export", model, "--to", "python", "--text", "body").assert_refused("--text")
    run("export", table_model, "--to", "duckdb", "--text", "body").assert_refused("own columns")
    run("export", "absent.json", "--to", "duckdb").assert_refused("absent.json")
    run("export", model).assert_refused("--to")


def test_scores_are_selected_for_the_label_as_it_is_typed(run):
    Path("rules.txt").write_text("size > 1 => 1 +3\nsize > 2 => 0 +1\nsize > 0 => 1 +1")

    def selected(*options):
        expression = run("export", "rules.txt", "--to", "duckdb", "--select", *options).out
        return duckdb.sql(f"SELECT {expression} FROM (SELECT 3 AS size)").fetchall()[0][0]

    assert (selected("points"), selected("points", "--label", "0")) == (3, -3)
    assert selected("probability") == pytest.approx(1 / (1 + math.exp(-3)))
    assert selected("reasons", "--reasons", 1) == ["size > 2"]
    run("export", "rules.txt", "--to", "lucene", "--select", "points").assert_refused("duckdb")


def test_a_name_cannot_steer_a_terminal(run, monkeypatch):
    Path("rules.txt").write_text('"\\u001b[2J" > 1 => a\nOTHERWISE => b')
    assert '"\x1b[2J"' in run("export", "rules.txt", "--to", "duckdb").out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert '"\\u001b[2J"' in run("export", "rules.txt", "--to", "duckdb").out
