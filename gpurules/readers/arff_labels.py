"""The attributes that a multi-label ARFF file declares to be labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gpurules.errors import InputError
from gpurules.readers import names


def declared_labels(
    relation: str, attributes: Sequence[str], path: Path | None, are_needed: bool
) -> list[str]:
    """Mulan has a file beside it. MEKA's ``-C n`` is the first n, or the last if n is negative."""
    if beside := _labels_beside(attributes, path):
        return beside
    if not (found := re.search(r":(?:.*\s)?-C\s+(-?\d{1,9})(?!\S)", relation)):
        return []
    count = int(found[1])
    # Weka appends each filter to the relation's name, and leaves the -C as it was.
    if moved := re.search(r"weka\.filters\.\w+\.attribute\.(Remove|Reorder)\b", relation):
        if not are_needed:
            return []
        raise InputError(
            f"@relation has -C {count}, but Weka's {moved[1]} filter may have moved the labels "
            "since: give them with --target, or delete the filters from that line if -C is right"
        )
    if not 0 < abs(count) < len(attributes):
        raise InputError(f"@relation has -C {count}, but there are {len(attributes)} attributes")
    return list(attributes[:count] if count > 0 else attributes[count:])


def _labels_beside(attributes: Sequence[str], path: Path | None) -> list[str]:
    if path is None:
        return []
    stem = re.sub(r"(?i)(\.arff)?(\.(gz|bz2|xz))?$", "", path.name, count=1)
    for name in (stem, re.sub(r"(?i)[-_.](train|test|tra|tst|val|dev)[a-z]*\d*$", "", stem)):
        if (beside := path.with_name(f"{name}.xml")).is_file() and (listed := _listed(beside)):
            return list(names.resolve(listed, attributes).values())
    return []


def _listed(path: Path) -> list[str]:
    try:
        elements = ElementTree.parse(path).iter()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path.name}, which may list its labels, is not XML ({error})") from None
    labels = (own.get("name") for own in elements if own.tag.rpartition("}")[2] == "label")
    return [names.clean(name) for name in labels if name]
