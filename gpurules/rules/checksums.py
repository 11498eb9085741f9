"""Short digests of rules and values. Model files hold them, so how they are made is fixed."""

import base64
import datetime
import hashlib
from collections.abc import Sequence

from gpurules.rules.conditions import Condition, Substring
from gpurules.rules.rule import Rule

LENGTH = 4
"""The characters in a rule's checksum. Two rules share one with a chance of 1 in 16 million."""


def digest(text: str, length: int = 8) -> str:
    hashed = hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return base64.urlsafe_b64encode(hashed).decode()[:length]


def of_conditions(rule: Rule) -> str:
    """A digest that does not depend on the order of the conditions, or of a set's members."""
    return digest(" ".join(sorted(map(_canonical, rule.conditions))))


def of_rules(rules: Sequence[Rule]) -> str:
    """The checksums, end to end, that tie each rule's counts to its conditions and label."""
    return "".join(map(of_rule, rules)) if any(rule.covered for rule in rules) else ""


def of_rule(rule: Rule) -> str:
    outcome = " ".join(map(_plain, (rule.label, rule.covered, rule.errors)))
    return digest(f"{of_conditions(rule)} {outcome}", LENGTH)


def split(checksums: str, length: int = LENGTH) -> list[str]:
    return [checksums[start : start + length] for start in range(0, len(checksums), length)]


def _canonical(condition: Condition) -> str:
    parts = (condition.column, condition.feature, condition.op, condition.value)
    return " ".join(map(_plain, parts))


def _plain(value: object) -> str:
    """Spell a value. Unlike rule text, this does not depend on what this Python can print."""
    if isinstance(value, str):
        return "~" * isinstance(value, Substring) + ascii(str(value))
    if isinstance(value, tuple):
        return f"({' '.join(sorted(map(_plain, value)))})"
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, float) and not value.is_integer():
        return float(value).hex()
    return str(int(value)) if isinstance(value, float) else str(value)
