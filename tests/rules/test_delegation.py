"""The methods of a rule set that hand over to the evaluation layer."""

from gpurules import RuleSet

RULES = RuleSet.parse('bike AND NOT honda => "<b>cycles"\nOTHERWISE => other')


def test_a_rule_set_explains_each_row():
    matched, blocked = RULES.explain(["My bike", "A Honda bike"])
    assert (matched.prediction, matched.words) == ("<b>cycles", ["bike"])
    assert (blocked.prediction, [block.rule for block in blocked.blocked]) == ("other", [RULES[0]])


def test_a_notebook_shows_a_table():
    html = RULES._repr_html_()
    assert "<table" in html
    assert "honda" in html
    assert "&lt;b&gt;cycles" in html
