"""Query strings run in Lucene, and query JSON in OpenSearch."""

import base64
import http.client
import json
import math
import os
import shutil
import signal
import subprocess
import unicodedata
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from gpurules.export import analyser
from gpurules.rules.characters import FORMS_IN_SUBSTRINGS, FORMS_IN_WORDS
from tests.export.programs import missing, program, server, server_folder

JARS = ["lucene-core-8*", "lucene-queryparser-8*", "lucene-analyzers-common-8*"]
JARS += ["lucene-analyzers-icu-8*", "icu4j"]
FACTORIES = {"icu_normalizer": "icuNormalizer2", "pattern_replace": "patternReplace"}
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def labels_of(rules, rows_found, n_rows):
    """A row of a single-label model must be found by exactly one query."""
    pairs = list(zip(rules.answers, map(set, rows_found), strict=True))
    labels = [[label for label, rows in pairs if row in rows] for row in range(n_rows)]
    single = rules.label_form == "single"
    return [own[0] if single and len(own) == 1 else own for own in labels]


def documents(table):
    """Neither engine has NaN, so it is left out like any missing value."""
    rows = table.iter_rows(named=True)
    return [{k: v for k, v in row.items() if v is not None and v == v} for row in rows]


@contextmanager
def lucene():
    program("javac")  # Running a source file takes a JDK.
    jars = [next(Path("/usr/share/java").glob(f"{j}.jar"), None) or missing(j) for j in JARS]
    source = Path(__file__).with_name("LuceneDriver.java")
    command = [program("java"), *QUICK_START, "-cp", os.pathsep.join(map(str, jars)), source]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as driver:
        yield partial(run_lucene, driver)


def run_lucene(driver, rules, table, typed=False):
    queries = rules.to_lucene(typed=typed)
    job = [["query", queries[label]] for label in rules.classes]
    texts = [column.name for column in rules.schema.columns if column.type == "text"]
    texts = table.columns if rules.schema.kind == "text" else texts
    for name in texts:
        analysis = analyser.analysis(rules.schema.tokeniser)
        job += [["text", name], *analyser_steps(analysis, analyser.WORDS)]
        job += [["text", f"{name}.characters"], *analyser_steps(analysis, analyser.CHARACTERS)]
    for column in rules.schema.columns if rules.schema.strings == "tidied" and not typed else ():
        if column.type == "category":
            job += [["text", column.name], *normaliser_steps()]
    for document in documents(table):
        document |= {f"{name}.characters": document[name] for name in texts if name in document}
        job.append(["document", *(x for k, v in document.items() for x in (k, keyword(v)))])
    for words in [*job, ["end"]]:
        driver.stdin.write(b",".join(base64.b64encode(word.encode()) for word in words) + b"\n")
    driver.stdin.flush()
    answer = driver.stdout.readline().decode()
    assert answer.startswith("["), answer[:2000]
    found = json.loads(answer)
    assert found[: len(queries)] == found[len(queries) :], "the default operator matters"
    return labels_of(rules, found[: len(queries)], len(table))


def keyword(value):
    if isinstance(value, float):
        return f"{value + 0.0:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def normaliser_steps():
    """A normaliser is an analyser that keeps the text in one piece."""
    parts = analyser.normalisation()
    chain = parts["normalizer"][analyser.CATEGORIES] | {"tokenizer": "keyword"}
    return analyser_steps(parts | {"analyzer": {"": chain}, "tokenizer": {}}, "")


def analyser_steps(analysis, which):
    """Elasticsearch's components are Lucene's, under other names."""
    chain = analysis["analyzer"][which]
    for role in ("char_filter", "tokenizer", "filter"):
        for name in [chain[role]] if role == "tokenizer" else chain[role]:
            settings = dict(analysis[role].get(name, {"type": name}))
            kind = settings.pop("type")
            if "unicode_set_filter" in settings:
                settings["filter"] = settings.pop("unicode_set_filter")
            yield [role, FACTORIES.get(kind, kind), *(str(x) for s in settings.items() for x in s)]


@contextmanager
def opensearch():
    prefix = Path(os.environ.get("GPURULES_OPENSEARCH") or missing("OpenSearch"))
    with server_folder() as folder:
        # A home of its own, with only the modules that the queries need, starts much sooner.
        installed, home = prefix / "libexec/opensearch", folder / "home"
        wanted = ["analysis-common", "ingest-common", "lang-painless", "transport-netty4"]
        for part in ["bin", "lib", "agent", "config", *(f"modules/{name}" for name in wanted)]:
            shutil.copytree(installed / part, home / part)
        for part in ("logs", "plugins"):
            (home / part).mkdir()
        for path in [home, *home.rglob("*")]:
            os.chown(path, folder.stat().st_uid, folder.stat().st_gid)
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": 0,
            "transport.port": 0,
            "node.portsfile": "true",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [home / "bin/opensearch", *(f"-E{key}={v}" for key, v in settings.items())]
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(prefix / "lib/jvm"),
            "OPENSEARCH_JAVA_OPTS": QUICK_START[0],
            "OPENSEARCH_TMPDIR": str(folder),
        }
        with server(
            command, folder, lambda log: "] started" in log, signal.SIGKILL, env=environment
        ):
            port = int((home / "logs/http.ports").read_text().split()[0].rsplit(":")[-1])
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                yield partial(run_opensearch, connection, {})


def run_opensearch(connection, indices, rules, table, typed=False):
    """Creating an index is slow, so ``indices`` keeps the path of each that was made."""

    def call(method, path, *bodies):
        body = "".join(json.dumps(b, allow_nan=False, default=as_json) + "\n" for b in bodies)
        connection.request(method, path, body, {"Content-Type": "application/json"})
        answer = json.load(connection.getresponse())
        assert not answer.get("error"), str(answer)[:2000]
        assert not answer.get("errors"), str(answer)[:2000]
        return answer

    export = rules.to_elasticsearch(typed=typed)
    index = export["index"]
    if "analysis" in index.get("settings", {}):
        stand_in_for_icu(index["settings"]["analysis"])
    fields = index["mappings"]["properties"]
    lines = []
    for row, document in enumerate(documents(table)):
        cells = {k: stored(v, fields[k]["type"], rules) for k, v in document.items() if k in fields}
        lines += [{"index": {"_id": row}}, cells]
    key = json.dumps(index, sort_keys=True)
    if key not in indices:
        indices[key] = f"/rows{len(indices)}"
        quick = {"number_of_replicas": 0, "translog.durability": "async", "refresh_interval": -1}
        for name, pipeline in export.get("pipelines", {}).items():
            call("PUT", f"/_ingest/pipeline/{name}", pipeline)
        call("PUT", indices[key], index | {"settings": index.get("settings", {}) | quick})
    call("POST", f"{indices[key]}/_bulk?refresh=true", *lines)
    assert tuple(entry["label"] for entry in export["queries"]) == rules.answers
    # Rows beyond these may be left from a longer table.
    page = {"post_filter": {"ids": {"values": list(range(len(table)))}}, "size": len(table)}
    # Where the export lists no query for each label, only the first label's is asked for.
    entries = [e for e in export["queries"] if "query" in e] or export["queries"][:1]
    queries = [entry["query"] for entry in entries]
    queries += [export["classifier"]] if rules.label_form == "single" else []
    searches = (page | {"query": query, "_source": False} for query in queries)
    answers = call("POST", f"{indices[key]}/_msearch", *(x for s in searches for x in ({}, s)))
    assert not (errors := [a["error"] for a in answers["responses"] if "error" in a]), errors[0]
    found = [{int(h["_id"]): h["_score"] for h in a["hits"]["hits"]} for a in answers["responses"]]
    if rules.label_form != "single":
        return labels_of(rules, found, len(table))
    scores = found.pop()
    for entry, rows in zip(entries, found, strict=True):
        assert set(rows) == {row for row in scores if scores[row] == entry["score"]}
    label_of = {entry["score"]: entry["label"] for entry in export["queries"]}
    return [label_of[scores[row]] for row in range(len(table))]


def stand_in_for_icu(analysis):
    """The plugin is not packaged, and Lucene's tests run its filters.

    Here documents are `stored` in NFC, and a mapping folds the forms that only substrings fold.
    """
    words, substrings = FORMS_IN_WORDS.table, FORMS_IN_SUBSTRINGS.table
    others = {code: form for code, form in substrings.items() if form and code not in words}
    mappings = [f"{in_utf16(chr(code))}=>{in_utf16(form)}" for code, form in others.items()]
    for name, step in analysis["char_filter"].items():
        if step["type"] == "icu_normalizer":
            wanted = mappings if name == f"{analyser.CHARACTERS}_forms" else ["a=>a"]
            analysis["char_filter"][name] = {"type": "mapping", "mappings": wanted}


def in_utf16(text):
    return "".join(f"\\u{unit}" for unit in text.encode("utf-16-be").hex(" ", 2).split())


def stored(value, field_type, rules):
    if field_type == "text":
        return unicodedata.normalize("NFC", rules.schema.tokeniser.for_words().plain(value))
    if isinstance(value, str):
        return value
    return {"double": float, "boolean": bool}.get(field_type, lambda same: same)(value)


def as_json(moment):
    return moment.isoformat()


def can_be_indexed(row):
    """OpenSearch rejects a document with an infinity, or with a date outside its years."""
    return not any(
        cell in (math.inf, -math.inf) or not 1970 <= getattr(cell, "year", 1970) < 2262
        for cell in row
    )
