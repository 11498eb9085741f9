"""The attributes that a multi-label ARFF file declares to be labels."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from gpurules.errors import InputError
from gpurules.readers import names


def declared_labels(relation: str, attributes: Sequence[str], path: Path | None) -> list[str]:
    """MEKA's ``-C n`` is the first n, or the last if n is negative. Mulan has a file beside it."""
    if found := re.search(r":(?:.*\s)?-C\s+(-?\d{1,9})(?!\S)", relation):
        if not 0 < abs(count := int(found[1])) < len(attributes):
            raise InputError(
                f"@relation has -C {count}, but there are {len(attributes)} attributes"
            )
        return list(attributes[:count] if count > 0 else attributes[count:])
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
