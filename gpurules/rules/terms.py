"""Whether a tokeniser could produce a term."""

from gpurules.errors import InputError
from gpurules.rules.conditions import Substring
from gpurules.rules.spelling import shown
from gpurules.rules.tokeniser import Tokeniser


def check_term(term: str, tokeniser: Tokeniser | None) -> None:
    """Refuse a term that no document could have: its rule would silently never apply."""
    if tokeniser is None:
        raise InputError("a term needs a tokeniser, and the model has none")
    if reason := tokeniser.why_impossible(term, isinstance(term, Substring)):
        raise InputError(f"the term {shown(term)} can never match: {reason}")
