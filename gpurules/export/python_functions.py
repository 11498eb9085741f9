"""The public functions of a Python export, for each way of deciding. ROW is their argument."""

FIRST_MATCH = (
    '''def predict(ROW):
    """The label."""
    return next(_matches(ROW))[1]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    least, others = _PROBABILITIES[next(_matches(ROW))[0]]
    return {label: others.get(label, least) for label in CLASSES}''',
    '''def reasons(ROW, label=_LABEL, most=3):
    """A list of one: the rule that decided, whatever the label."""
    return [_REASONS[next(_matches(ROW))[0]]]''',
)

ANY_MATCH = (
    '''def predict(ROW):
    """The list of labels."""
    found = {label for _, label, _ in _matches(ROW)}
    return [label for label in CLASSES if label in found]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    best = dict(_OTHERWISE)
    for number, label, _ in _matches(ROW):
        best[label] = max(best[label], _PROBABILITIES[number])
    return best''',
)

WINNER = (
    '''def predict(ROW):
    """The label."""
    totals = _totals(ROW)
    return max(totals, key=totals.get)''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    totals = {k: total - _OFFSETS.get(k, 0) for k, total in _totals(ROW).items()}
    best = max(totals.values())
    odds = [math.exp((total - best) * _SCALE) for total in totals.values()]
    whole = sum(odds)
    return {label: own / whole for label, own in zip(totals, odds)}''',
)

SURE_WINNER = (
    '''def predict(ROW):
    """The label, or ABSTAIN if the best is not far enough ahead."""
    totals = _totals(ROW)
    best, second = sorted(totals, key=totals.get, reverse=True)[:2]
    return best if totals[best] - totals[second] >= _LEADS[best] else ABSTAIN''',
    *WINNER[1:],
)

ABOVE_ZERO = (
    '''def predict(ROW):
    """The list of labels."""
    return [label for label, total in _totals(ROW).items() if total > 0]''',
    '''def predict_proba(ROW):
    """The probability of each label."""
    logits = {k: (total - _OFFSETS.get(k, 0) - 0.5) * _SCALE for k, total in _totals(ROW).items()}
    return {k: math.exp(min(x, 0)) / (1 + math.exp(-abs(x))) for k, x in logits.items()}''',
)

AMOUNT = '''def predict(ROW):
    """The number: the start and the amounts of the matching rules, added up."""
    return ({start} + sum(points for _, _, points in _matches(ROW))) {scaling}'''

LEAD = '''def points(ROW, label=_LABEL):
    """The label's points less those of the other."""
    totals = _totals(ROW)
    return 2 * totals[label] - sum(totals.values())'''

TOTAL = '''def points(ROW, label):
    """The label's points."""
    return _totals(ROW)[label]'''

TOTALS = """def _totals(ROW):
    totals = dict(_START)
    for _, label, added in _matches(ROW):
        totals[label] += added
    return totals"""

REASONS = '''def reasons(ROW, label=_LABEL, most=3):
    """What speaks most for the label, or raises the number most, strongest first."""
    if label not in _REASONS:
        raise ValueError("label must be one of CLASSES")
    holds, found = _tests(ROW), []
    for start, steps, codes in _REASONS[label]:
        weight = start + sum(added for test, added in steps if holds[test])
        if weight > 0:
            found.append((weight, next(code for test, code in codes if holds[test])))
    return [code for _, code in sorted(found, reverse=True)[:most]]'''
