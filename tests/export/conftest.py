from contextlib import ExitStack, nullcontext
from functools import partial

import pytest

from tests.export import databases, evaluators, search_engines
from tests.export.models import Engine

STARTERS = {
    "python": partial(nullcontext, evaluators.run_python),
    "duckdb": partial(nullcontext, databases.run_duckdb),
    "sqlite": partial(nullcontext, databases.run_sqlite),
    "postgresql": databases.postgresql,
    "pmml": evaluators.jpmml,
    "pypmml": evaluators.pypmml,
    "lucene": search_engines.lucene,
    "elasticsearch": search_engines.opensearch,
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several workers, one gets all the tests of an engine, so that it starts once."""
    for item in items:
        if hasattr(item, "callspec") and (name := item.callspec.params.get("engine")) in STARTERS:
            item.add_marker(pytest.mark.xdist_group(name))


@pytest.fixture(scope="package")
def started():
    """Starts an engine when it is first needed, and stops them all after these tests."""
    engines = {}
    with ExitStack() as stack:

        def start(name):
            if name not in engines:
                form = "pmml" if name == "pypmml" else name
                engines[name] = Engine(form, stack.enter_context(STARTERS[name]()))
            return engines[name]

        yield start


@pytest.fixture(params=STARTERS)
def engine(request, started):
    return started(request.param)
