"""Model files: versioned JSON, or printed rules."""

import codecs
import json
import os
from pathlib import Path
from typing import Any

from gpurules.errors import InputError
from gpurules.files import atomic_write
from gpurules.rules.document import FORMAT, VERSION, from_document, to_document
from gpurules.rules.limits import MAX_FILE_BYTES
from gpurules.rules.model import Model
from gpurules.rules.parsing import parse
from gpurules.rules.policies import Decision
from gpurules.rules.spelling import shown
from gpurules.rules.validation import validate


def save(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the model as JSON, after checking that `load` would accept it."""
    try:
        content = _to_json(to_document(model)).encode()
        _check_size(content)
        validate(from_document(json.loads(content)))
    except (InputError, TypeError) as error:  # JSON has no form for some objects.
        raise InputError(f"cannot save the model: {error}") from None
    with atomic_write(path) as file:
        file.write(content)


def load(
    path: str | os.PathLike[str], needs_default: bool = True, decision: Decision | None = None
) -> Model:
    """Read a model from JSON or from rule text. The other arguments are passed to `parse`."""
    try:
        text = _read_text(Path(path))
        is_json = text.lstrip().startswith(("{", "["))
        return _from_json(text) if is_json else parse(text, needs_default, decision)
    except InputError as error:
        raise InputError(f"cannot load the model {os.fspath(path)!r}: {error}") from None


def _check_size(content: bytes) -> None:
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"it is too large: the limit is {MAX_FILE_BYTES >> 20} MiB")


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        _check_size(content)
        # Windows PowerShell saves what is redirected with > as UTF-16.
        is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return content.decode("utf-16" if is_utf_16 else "utf-8-sig")
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text; save rules in that encoding") from None


def _to_json(document: dict[str, Any]) -> str:
    """Write each rule on one line, so that two models can be compared with diff."""

    def lay_out(key: str, value: Any) -> str:
        if key in ("rules", "defaults") and value:
            return "[\n" + ",\n".join(f"    {json.dumps(rule)}" for rule in value) + "\n  ]"
        return json.dumps(value)

    entries = (f'  "{key}": {lay_out(key, value)}' for key, value in document.items())
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _from_json(text: str) -> Model:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is damaged, cut short or not a gpurules model ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it is JSON, but not a gpurules model")
    _check_version(document.get("version"))
    try:
        model = from_document(document)
        validate(model)
    except (InputError, RecursionError) as error:
        raise InputError(f"it is damaged: {error}") from None
    return model


def _check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"it is damaged: {shown(version)} is not a format version")
    if version > VERSION:
        raise InputError(
            f"it has format version {shown(version)}, from a newer gpurules; "
            f"this one reads up to version {VERSION}, so upgrade it"
        )
