"""The Elasticsearch index for a model, and the ingest pipeline that reads its notations."""

import hashlib
import itertools
import json
from typing import Any, TypeAlias

from gpurules.export import analyser, rewriting
from gpurules.export.notation import ISO_FORM
from gpurules.export.search import SearchPlan
from gpurules.rules.spelling import shown

Json: TypeAlias = dict[str, Any]

MAX_FIELDS = 1000
"""An index can have this many fields, unless its settings allow more."""
SPELLING = "spelling"
"""A boolean field takes a blank for ``false``, so this subfield keeps the original text."""

_FIELDS: dict[str, Json] = {
    "text": {"type": "text", "analyzer": analyser.WORDS},
    "category": {"type": "keyword"},
    "boolean": {"type": "boolean", "fields": {SPELLING: {"type": "keyword"}}},
    "flag": {"type": "double"},
    "number": {"type": "double"},
    # `date` would drop the microseconds, and the usual format takes 20240131 for milliseconds.
    "date": {"type": "date_nanos", "format": "strict_date_optional_time_nanos"},
}
_METADATA = {
    *("_id", "_index", "_type", "_source", "_routing", "_version", "_seq_no", "_field_names"),
    *("_ignored", "_ignored_source", "_nested_path", "_doc_count", "_data_stream_timestamp"),
    *("_tier", "_tsid", "_feature", "_index_mode"),
}

# A processor would take a dot in a column's name for a path, so the steps work on a copy.
_COPY_STRINGS = """
for (column in params.columns) {
  def cell = ctx[column.name];
  if (column.type == 'category' && (cell instanceof Number || cell instanceof Boolean)) {
    throw new IllegalArgumentException(
      'column ' + column.name + ' holds the value ' + cell + ', unlike in training');
  }
  if (column.type != 'category' && cell instanceof String) { ctx[column.copy] = cell; }
}"""
_STORE_VALUES = """
for (column in params.columns) {
  String text = ctx.remove(column.copy);
  if (text == null) { continue; }
  if (!text.endsWith(params.read)) {
    throw new IllegalArgumentException(
      'column ' + column.name + ' holds "' + ctx[column.name] + '", unlike in training');
  }
  text = text.substring(0, text.length() - 1);
  if (text.isEmpty()) {
    ctx[column.name] = null;
  } else if (column.type == 'times') {
    double[] n = new double[5];
    String[] parts = text.splitOnToken(':');
    for (int i = 0; i < 5; i++) { n[i] = Double.parseDouble(parts[i]); }
    ctx[column.name] = ((n[0] * 24 + n[1]) * 3600 + n[2] * 60 + n[3]) / n[4];
  } else if (column.type == 'number' || column.type == 'flag') {
    ctx[column.name] = Double.parseDouble(text);
  } else {
    ctx[column.name] = text;
  }
}"""


def set_up(plan: SearchPlan, width: int | None) -> Json:
    """The export's ``index``, and its ``pipelines`` if a column needs reading."""
    _check_names(plan)
    plan.require_typed(rewriting.can_read)
    fields = {name: dict(_FIELDS[kind]) for name, kind in plan.columns.items()}
    for name in plan.substrings:
        subfield = {"type": "text", "analyzer": analyser.CHARACTERS}
        fields[name]["fields"] = {analyser.SUBFIELD: subfield}
    for name in plan.gaps:
        fields[name]["normalizer"] = analyser.CATEGORIES
    analysis = analyser.analysis(plan.tokeniser) if "text" in plan.columns.values() else {}
    for role, components in analyser.normalisation().items() if plan.gaps else ():
        analysis[role] = analysis.get(role, {}) | components
    settings: Json = {"analysis": analysis} if analysis else {}
    if (needed := _field_count(fields, width)) > MAX_FIELDS:
        settings["mapping.total_fields.limit"] = needed + MAX_FIELDS
    parts: Json = {}
    # A date field reads ISO 8601 itself.
    untidy = [c for c, forms in plan.written.items() if not all(map(ISO_FORM.fullmatch, forms))]
    categories = [name for name, kind in plan.columns.items() if kind == "category"]
    untidy += [c for c in categories if not plan.typed and rewriting.lost_spellings(plan, c)]
    if untidy:
        pipeline = _pipeline(plan, untidy)
        # The name is a hash of the content, so it cannot replace another model's pipeline.
        name = f"gpurules-{hashlib.sha256(json.dumps(pipeline).encode()).hexdigest()[:12]}"
        parts["pipelines"], settings["default_pipeline"] = {name: pipeline}, name
    index = {"mappings": {"properties": fields}} | ({"settings": settings} if settings else {})
    return parts | {"index": index}


def _pipeline(plan: SearchPlan, names: list[str]) -> Json:
    columns, steps = [], []
    for number, name in enumerate(names):
        copy = f"{plan.fresh_name('gpurules_copy')}_{number}"
        kind = "times" if rewriting.has_times(plan, name) else plan.columns[name]
        columns.append({"name": name, "copy": copy, "type": kind})
        if kind == "category":
            continue  # The normaliser reads it, and the pipeline only rejects a number.
        for rewrite in rewriting.rewrites(plan, name, numbers_as_text=False):
            steps.append({"gsub": {"field": copy, "ignore_missing": True, **rewrite._asdict()}})
    params = {"columns": columns, "read": rewriting.READ}
    first, last = (
        {"script": {"source": " ".join(source.split()), "params": params}}
        for source in (_COPY_STRINGS, _STORE_VALUES)
    )
    return {"processors": [first, *steps, last]}


def _check_names(plan: SearchPlan) -> None:
    """Refuse reserved and clashing names. The server takes ``a.b`` for a part of ``a``."""
    for name in plan.columns:
        for parent in itertools.accumulate(name.split("."), "{}.{}".format):
            if parent in _METADATA:
                plan.refuse(f"it reserves the field {shown(parent)}. Rename {shown(name)}")
            if parent != name and parent in plan.columns:
                plan.refuse(
                    f"it would take column {shown(name)} for a part of column {shown(parent)}. "
                    "Rename one of them"
                )


def _field_count(fields: Json, width: int | None) -> int:
    """How many fields the index needs. Each dot adds one, and an untested string takes two."""
    untested = max((width or 0) - len(fields), 0)
    tested = sum(1 + name.count(".") + ("fields" in field) for name, field in fields.items())
    return tested + 2 * untested
