"""The tokeniser in SQL. DuckDB searches a string of the words, and PostgreSQL an object's keys."""

from collections.abc import Sequence

from gpurules.export import characters
from gpurules.export.characters import DOTTED_I, Ranges
from gpurules.export.sql_dialects import DuckDB, SQLite
from gpurules.export.sql_syntax import Dialect
from gpurules.rules.tokeniser import Tokeniser


def term_test(sql: Dialect, document: str, term: str, *, present: bool) -> str:
    """``document`` is what `tokenised` gives."""
    if isinstance(sql, DuckDB):
        return f"{'' if present else 'NOT '}contains({document}, {sql.string(f' {term} ')})"
    # Not the operator ?, which many drivers take for a parameter.
    return f"{document} -> {sql.string(term)} IS {'NOT NULL' if present else 'NULL'}"


def tokenised(sql: Dialect, name: str, tokeniser: Tokeniser, terms: Sequence[str]) -> str:
    """The column's document, in a form in which any of ``terms`` can be looked up."""
    if isinstance(sql, SQLite):
        sql.refuse(
            "the rules test words, and it has neither Unicode normalisation nor regular "
            "expressions to find them with. DuckDB and PostgreSQL have both"
        )
    # A stop word is no term, so it matters only between the words of an n-gram.
    longest = max(term.count(" ") + 1 for term in terms)
    stop_words = characters.stop_words(tokeniser) if longest > 1 else []
    stopped = ", ".join(map(sql.string, stop_words))
    word = sql.string(f"[{_entries(sql, characters.word_characters())}]{{2,}}")
    text = f"COALESCE(CAST({sql.name(name)} AS text), '')"
    text = f"nfc_normalize({text})" if isinstance(sql, DuckDB) else f"normalize({text}, NFC)"
    if tokeniser.lowercase:
        text = _lower_case(sql, text, set("".join([*terms, *stop_words])))
    if isinstance(sql, DuckDB):
        words = f"regexp_extract_all({text}, {word})"
        if stopped:
            words = f"list_filter({words}, lambda word: word NOT IN ({stopped}))"
        return f"' ' || array_to_string({words}, ' ') || ' '"
    found = f"regexp_matches({text}, {word}, 'g') WITH ORDINALITY AS found(word, place)"
    found += f" WHERE word[1] NOT IN ({stopped})" if stopped else ""
    run = ["word[1]", *(f"lead(word[1], {n}) OVER (ORDER BY place)" for n in range(1, longest))]
    grams = ", ".join(" || ' ' || ".join(run[: n + 1]) for n in range(longest))
    listed = f"SELECT unnest(ARRAY[{grams}]) AS term FROM {found}"
    return f"(SELECT jsonb_object_agg(term, 1) FROM ({listed}) AS terms WHERE term IS NOT NULL)"


def _lower_case(sql: Dialect, text: str, letters: set[str]) -> str:
    """``lower`` depends on the engine and its locale. Only these letters need the change."""
    if letters & {"σ", "ς"}:
        cased, ignorable = (_entries(sql, ranges) for ranges in characters.sigma_context())
        final = f"([{cased}][{ignorable}]*)Σ([{ignorable}]*(?:[^{cased}{ignorable}]|$))"
        replacement = sql.string(r"\1ς\2")
        text = f"regexp_replace({text}, {sql.string(final)}, {replacement}, 'g')"
    text = f"replace({text}, '{DOTTED_I}', '{DOTTED_I.lower()}')"
    pairs = [(c, small) for small in sorted(letters) for c in characters.capitals().get(small, "")]
    if not pairs:
        return text
    capitals, smalls = (sql.string("".join(side)) for side in zip(*pairs, strict=True))
    return f"translate({text}, {capitals}, {smalls})"


def _entries(sql: Dialect, ranges: Ranges) -> str:
    escape = "\\x{{{:x}}}".format if isinstance(sql, DuckDB) else characters.escaped
    return "".join(characters.class_entries(ranges, escape))
