"""The manual's examples run, and print what it says they print.

A page's ``python`` blocks run in order, in one namespace and an empty folder. The tutorial's ``sh``
blocks run too. Each line of a ``text`` block must be in the output of the block before it, up to a
``...``. A block after ``<!-- not run -->`` is left out.
"""

import re
import shlex
from pathlib import Path

import pytest

from gpurules.cli import main
from scripts import api_reference

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
BLOCK = re.compile(r"^(<!-- not run -->\n+)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_examples(page, tmp_path, monkeypatch, capsys, request):
    monkeypatch.chdir(tmp_path)
    if is_tutorial := page.stem == "tutorial":
        for name in ("20newsgroups.jsonl.gz", "risk", "more-tables"):
            Path(name).symlink_to(request.getfixturevalue("data_dir").absolute() / name)
    namespace, output = {"__name__": "__main__"}, ""
    for left_out, language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "text" and not left_out:
            for line in code.splitlines():
                assert line.removesuffix("...").rstrip() in output
        elif language == "python" and not left_out:
            exec(compile(code, str(page), "exec"), namespace)
        elif language == "sh" and is_tutorial:
            for command in code.splitlines():
                assert main(shlex.split(command)[1:]) == 0
        output = capsys.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text("utf-8")))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_api_reference_is_current():
    assert api_reference.PAGE.read_text("utf-8") == api_reference.reference(), "run: make docs"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []
