"""Write `gpurules/rules/characters.json` from the Unicode tables of Polars' regular expressions.

    python scripts/character_tables.py

Saved models depend on these tables: a change to them changes what their terms match. Run it on
the oldest Python that the package supports, whose own case table is the one to be completed.
"""

import json
from pathlib import Path

import numpy as np
import polars as pl

UNSPACED_SCRIPTS = (
    "Han", "Hiragana", "Katakana", "Bopomofo", "Yi", "Thai", "Lao", "Khmer", "Myanmar",
    "Tai_Le", "New_Tai_Lue", "Tai_Tham", "Tai_Viet", "Balinese", "Javanese",
)  # fmt: skip
KANA_MARKS = r"\u3006\u3031-\u3035\u303c\u3099\u309a\u30fc\uff70\uff9e\uff9f"
SCRIPTS = "".join(rf"\p{{sc={name}}}" for name in UNSPACED_SCRIPTS) + KANA_MARKS
FLAG_LETTERS = r"\p{Regional_Indicator}"
MARKS = r"\p{M}\uff9e\uff9f"
JOINERS = r"'\u200c\u200d"
EMOJI_MARKS = r"\p{Variation_Selector}\u20e3"
SIGNS = r"\p{Sc}\p{Sm}\p{So}\p{No}\p{ExtPict}"
MEANINGFUL_PUNCTUATION = r"!?%#@\&¡¿؟‰"
# Without spaces, only these keep the end of one clause from pairing with the start of the next.
WIDE_PUNCTUATION = r"[\p{P}&&[\u3000-\u303f\uff01-\uff65]--[\uff07]]"

CLASSES = {
    "word_characters": r"\w",
    "letters": rf"[\w--[{SCRIPTS}{JOINERS}{EMOJI_MARKS}]]",
    "joiners": f"[{JOINERS}]",
    "unspaced": rf"[[\w&&[{SCRIPTS}]--[{MARKS}]]{FLAG_LETTERS}]",
    "marks": rf"[[{SCRIPTS}]&&[{MARKS}]]",
    "symbols": rf"[[{SIGNS}{MEANINGFUL_PUNCTUATION}{WIDE_PUNCTUATION}]--[\w{FLAG_LETTERS}]]",
}


def main():
    codes = np.r_[:0xD800, 0xE000:0x110000]
    characters = pl.Series(list(map(chr, codes.tolist())))
    tables = {}
    for name, pattern in CLASSES.items():
        chosen = codes[characters.str.contains(pattern).to_numpy()]
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        tables[name] = " ".join(f"{run[0]:x}-{run[-1]:x}" for run in runs)
    cases = zip(characters, characters.str.to_lowercase(), strict=True)
    tables["recent_capitals"] = {one: small for one, small in cases if one.lower() != small}
    path = Path(__file__).parent.parent / "gpurules" / "rules" / "characters.json"
    path.write_text(json.dumps(tables, indent=0) + "\n")


if __name__ == "__main__":
    main()
