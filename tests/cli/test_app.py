import os
import pty
import re
import subprocess
import sys
import unicodedata
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpurules.cli import app
from gpurules.cli.commands.demo import SUBPACKAGES, scipy_docstrings
from gpurules.cli.terminal import printable
from tests.cli.conftest import GPURULES, TEXT_JOB, write_csv

COMMANDS = ["fit", "predict", "evaluate", "cv", "show", "backends", "demo"]


def on_a_terminal(*arguments):
    reader, writer = pty.openpty()
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*GPURULES, *arguments], stdout=writer, stderr=writer, env=env) as child:
        os.close(writer)
        screen = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error.
            while chunk := os.read(reader, 4096):
                screen += chunk
    os.close(reader)
    assert child.returncode == 0, screen
    return screen.decode()


def test_version_and_help(run):
    assert run("--version").out == f"gpurules {version('gpurules')}\n"
    assert set(COMMANDS) <= set(re.findall(r"\w+", run().out))
    for command in COMMANDS:
        assert f"gpurules {command}" in run(command, "--help").out


def test_help_shows_a_value_after_options_but_not_after_flags(run):
    pages = [run("--help").out, *(run(c.__name__, "--help").out for c in app.COMMANDS)]
    assert not any("<bool>" in page for page in pages)
    assert re.search(r"--json +Print", run("cv", "--help").out)
    assert re.search(r"--folds +N", run("cv", "--help").out)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "gpurules", "fit", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "polars", "numba", "cupy"}


def test_backends_says_what_can_run(run):
    states = dict(line.split()[:2] for line in run("backends").out.splitlines())
    assert states["numpy"] == "available"
    assert {"numba", "cupy"} <= set(states)


@given(st.text())
def test_printable_text_has_no_control_character_but_the_line_feed(text):
    assert {c for c in printable(text) if unicodedata.category(c) == "Cc"} <= {"\n"}


@pytest.mark.parametrize("arguments", [["show", "[/x]\x1b[2J"], ["backends", "[/x]\x1b[2J"]])
def test_messages_show_markup_and_escapes_as_text(run, arguments):
    done = run(*arguments)
    done.assert_refused("[/x]")
    assert "\x1b" not in done.err


def test_a_terminal_gets_a_progress_bar_and_no_escape_from_the_data(run):
    write_csv("notes.csv", ["note", "topic"], [("bike", "[/bold]"), ("wine", "\x1b]0;x\x07")] * 5)
    fit = on_a_terminal("fit", *TEXT_JOB, "-o", "model.json")
    assert "Learning" in fit
    for screen in (fit, on_a_terminal("predict", "model.json", "notes.csv", "--proba")):
        assert "[/bold]" in screen
        assert "\x1b]" not in screen
        assert "\x07" not in screen


def test_a_closed_pipe_is_quiet(model):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*GPURULES, "predict", model, "notes.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_demo_corpus_does_not_name_its_labels_or_repeat_itself():
    documents, labels = scipy_docstrings()
    assert set(labels) == set(SUBPACKAGES)
    assert len(set(documents)) == len(documents) > 500
    assert not any(re.search(r"scipy\.\w|>>>", document) for document in documents)


def test_the_demo_learns_and_prints_what_the_readme_shows(run):
    done = run("demo", "--backend", "numpy")
    assert (done.code, done.err) == (0, "")
    names, text, table = map(float, re.findall(r"accuracy ([\d.]+)%", done.out))
    assert names > 90
    assert text > 60
    assert table > 80
    assert done.out.count("backend numpy") == 3
    assert done.out.count("=>") > 10

    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    shown = re.search(r"^```\n(Text.*?)^```", readme, re.MULTILINE | re.DOTALL)[1]
    assert " AND NOT " in shown
    assert re.match(re.escape(shown).replace(re.escape("..."), ".*"), done.out)
