import json
from unittest import mock

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from scipy import sparse

from gpurules import InputError, NegationRuleClassifier, RuleSet
from gpurules.evaluation import evaluate as score
from gpurules.evaluation import explain, report_html
from gpurules.prediction.masks.evaluator import Truth, evaluate
from gpurules.rules.tokeniser import Tokeniser
from tests.cuda.devices import StrictDevice
from tests.rules.test_predict import as_list, holds, in_small_blocks, matrices, models

FIRST = RuleSet.parse("bike AND NOT honda => cycles\nride => sport\nOTHERWISE => other")
VOTE = RuleSet.parse("""
    bike AND NOT honda => cycles +3
    ride => cycles +1
    honda => motors +4
    honda => cycles -2
    ride => sport -1
    START => cycles +1
""")


@settings(max_examples=60)
@given(models, matrices)
def test_explanations_are_what_a_reader_would_say(model, X):
    with in_small_blocks("BUSY_WORDS"):
        explanations = explain(model, X)
    for row, predicted, found in zip(X, as_list(model.predict(X)), explanations, strict=True):
        if model.label_form == "matrix":
            predicted = [c for c, given in zip(model.classes, predicted, strict=True) if given]
        assert repr(found.prediction) == repr(predicted)
        matching = [(n, rule) for n, rule in enumerate(model, 1) if holds(rule, row)]
        assert [(m.number, m.rule) for m in found.matched if not m.is_default] == matching
        blocked = []
        for n, rule in enumerate(model, 1):
            has = {c: row[int(c.feature[1:])] for c in rule.conditions}
            by = [c.feature for c in has if c.op == "absent" and has[c]]
            if by and all(has[c] for c in has if c.op == "present"):
                blocked.append((n, by))
        assert [(b.number, list(map(str, b.by))) for b in found.blocked] == blocked
        for label, total in found.totals.items():
            points = [m.rule.points for m in found.matched if m.rule.label == label]
            assert total == found.start[label] + sum(points)
        assert bool(found.totals) == (model.decision == "vote")
        assert json.loads(json.dumps(found.to_dict()))["prediction"] == predicted
        assert str(found).replace("\n", "").isprintable()


def test_the_first_match_decides():
    both, blocked = explain(FIRST, ["Ride a BIKE", "A Honda bike"])
    assert [(m.number, m.decided) for m in both.matched] == [(1, True), (2, False)]
    assert both.words == ["bike", "ride"]
    assert str(blocked).splitlines() == [
        "Prediction: other",
        "Matched (* decided):",
        "  * rule 3: OTHERWISE => other",
        "Blocked:",
        "    rule 1: bike AND NOT honda => cycles  (by honda)",
    ]


def test_a_vote_adds_up():
    (found,) = explain(VOTE, ["I ride a Honda bike"])
    assert found.totals == {"motors": 4, "cycles": 0, "sport": -1}
    assert str(found).splitlines() == [
        "Prediction: motors",
        "Points (* spoke for the outcome):",
        "  motors +4, from +0 at the start",
        "    *  +4  rule 3: honda",
        "  cycles +0, from +1 at the start",
        "    *  -2  rule 4: honda",
        "       +1  rule 2: ride",
        "  sport -1, from +0 at the start",
        "       -1  rule 5: ride",
        "Words: ride, honda",
        "Blocked:",
        "    rule 1: bike AND NOT honda => cycles +3  (by honda)",
    ]


def test_among_several_labels_a_vote_decides_each():
    model = RuleSet.parse("aa => x +2\nbb => x -1\nbb => y -1\naa => y +1\nlabels: lists")
    (found,) = explain(model, ["aa bb"])
    assert found.prediction == ["x"]
    assert [match.decided for match in found.matched] == [True, False, True, False]


def test_a_row_may_get_no_label():
    (found,) = explain(RuleSet.parse("bike => x\ndecision: any"), [None])
    assert str(found) == "Prediction: (no label)\nNo rule matched."


def test_a_value_blocks_but_a_missing_one_does_not():
    model = RuleSet.parse("odor != foul AND NOT note HAS rot => edible\nOTHERWISE => unknown")
    X = pl.DataFrame({"odor": ["foul", None, "none"], "note": ["Rot!", "rot", "fine"]})
    found = [[str(c) for block in row.blocked for c in block.by] for row in explain(model, X)]
    assert found == [["odor == foul", "note HAS rot"], [], []]


def test_long_lists_of_blocked_rules_are_cut_in_text_only():
    model = RuleSet.parse("NOT bike => x\n" * 25 + "OTHERWISE => y")
    (found,) = explain(model, ["bike"])
    assert len(found.to_dict()["blocked"]) == 25
    assert str(found).endswith("and 15 more")


def test_estimators_matrices_and_no_rows():
    X, y = sparse.csr_matrix(np.eye(2)[[0, 1] * 5]), ["a", "b"] * 5
    model = NegationRuleClassifier(backend="numpy").fit(X, y, feature_names=["left", "right"])
    assert [found.prediction for found in explain(model, X)] == y
    assert explain(model, X)[0].words == ["left"]
    assert explain(VOTE, []) == []
    with pytest.raises(InputError, match="single string"):
        explain(VOTE, "a bike")


def test_rows_on_another_device_are_explained_on_the_host():
    def on_device(*args):
        truth, device = evaluate(*args), StrictDevice()
        return Truth(device, truth.n_rows, device.upload(truth.masks))

    with mock.patch("gpurules.evaluation.applying.evaluate", on_device):
        found = explain(VOTE, ["a Honda bike"])
    assert found == explain(VOTE, ["a Honda bike"])


@pytest.mark.parametrize("use", [explain, lambda model, X: score(model, X, ["cycles"])])
def test_documents_are_tokenised_once(use):
    with mock.patch.object(Tokeniser, "words", autospec=True, side_effect=Tokeniser.words) as spy:
        use(VOTE, ["a Honda bike"])
    assert spy.call_count == 1


def test_labels_that_only_lost_points_are_counted_and_not_listed():
    against = "".join(f"said => rare{k} -9\n" for k in range(30))
    rules = RuleSet.parse(f"""
        wheat => grain +5
        wheat => corn +1
        wheat => corn -20
        reuter => news -40
        {against}
        START => news +1
        START => oil -1
        labels: lists
    """)
    document = "Wheat, he said. Reuter"
    (why,) = explain(rules, [document])
    text = str(why)
    assert "and 30 labels that no rule spoke for" in text
    assert "rare" not in text
    assert "said" not in text
    assert all(f"\n  {total}," in text for total in ("grain +5", "corn -19", "news -39"))
    assert len(why.to_dict()["matched"]) == 34
    gallery = report_html(rules, [document], [["rare7"]]).split("<article")[1]
    assert "and 29 labels" in gallery
    assert "rare8" not in gallery


def test_a_substring_is_quoted_so_that_it_is_not_taken_for_a_prefix():
    rules = RuleSet.parse('re* AND CONTAINS "a*" => a\nOTHERWISE => b')
    assert 'Words: re*, "a*"' in str(explain(rules, ["red a*"])[0])


ANNOTATED = RuleSet.parse("""
    idiot* AND NOT jok* => bad +3  # per <legal>  # idiot*: idiot, idiots  # jok*: joke, joking
    START => ok +1
""")


def test_comments_and_the_words_behind_prefixes_are_shown():
    matched, blocked, neither = explain(ANNOTATED, ["idiotic", "idiot jokes", "hello"])
    assert "rule 1: idiot* AND NOT jok*  # per <legal>  # idiot*: idiot, idiots\n" in str(matched)
    assert str(blocked).endswith("(by jok*)  # per <legal>  # jok*: joke, joking")
    assert matched.to_dict()["matched"][0]["comment"] == "per <legal>"
    assert [why.to_dict().get("prefix_words") for why in (matched, blocked, neither)] == [
        {"idiot*": ["idiot", "idiots"]},
        {"jok*": ["joke", "joking"]},
        None,
    ]
