"""The paper's learner, slowly and obviously, on rows that are sets of column numbers."""

from collections import Counter


def matches(rule, row):
    return all((feature in row) != negated for feature, negated in rule)


def laplace(p, n):
    return (p + 1) / (p + n + 2)


def frequencies(rows):
    return Counter(feature for row in rows for feature in row)


def ranked(positives, negatives):
    P, N = float(len(positives)), float(len(negatives))
    in_positives, in_negatives = frequencies(positives), frequencies(negatives)

    def chi_square(feature):
        a, b = in_positives[feature], in_negatives[feature]
        d, divisor = a * N - b * P, (a + b) * (P + N - a - b) * P * N
        return (P + N) * d * abs(d) / divisor if divisor else 0

    return sorted(in_positives, key=lambda feature: (-chi_square(feature), feature))


def refinement(strategy, vocabulary, positives, negatives):
    a, b = frequencies(positives), frequencies(negatives)
    features = sorted((a.keys() | b.keys()) & vocabulary)
    everywhere = len(positives) + len(negatives)
    overlap = [f for f in features if a[f] and b[f] and a[f] + b[f] < everywhere]
    best = {
        "UP": max((f for f in features if not b[f]), key=a.get, default=None),
        "UN": max((f for f in features if not a[f]), key=b.get, default=None),
        "Ov": max(overlap, key=lambda f: a[f] - b[f], default=None),
    }
    spaces = [space for space in strategy.split("-") if best.get(space) is not None]
    if strategy == "UP-or-UN" and len(spaces) == 2:
        with_up = laplace(a[best["UP"]], 0)
        with_un = laplace(len(positives), len(negatives) - b[best["UN"]])
        spaces = ["UP" if with_up > with_un else "UN"]
    return (best[spaces[0]], spaces[0] == "UN") if spaces else None


def learn(
    rows,
    label_sets,
    classes,
    strategy="UP-or-UN",
    max_features=1000,
    max_conditions=5,
    min_coverage=0.015,
    min_laplace=0.6,
):
    """The rules in prediction order, as (conditions, label, covered, errors)."""
    sides = {
        label: [
            [row for row, own in zip(rows, label_sets, strict=True) if (label in own) == wanted]
            for wanted in (True, False)
        ]
        for label in classes
    }
    seeds = {label: ranked(*sides[label])[:max_features] for label in classes}
    vocabulary = set().union(*seeds.values())
    kept = []
    for label in classes:
        positives, negatives = sides[label]
        uncovered = positives
        for seed in seeds[label]:
            while any(seed in row for row in uncovered):
                rule = [(seed, False)]
                while len(rule) != max_conditions:
                    p, n = (
                        [r for r in side if matches(rule, r)] for side in (uncovered, negatives)
                    )
                    condition = refinement(strategy, vocabulary, p, n) if n else None
                    if condition is None:
                        break
                    rule.append(condition)
                uncovered = [row for row in uncovered if not matches(rule, row)]
                p, n = (sum(matches(rule, row) for row in side) for side in sides[label])
                if p + n >= min_coverage * len(positives) and laplace(p, n) >= min_laplace:
                    kept.append((rule, label, p + n, n))
    return sorted(kept, key=lambda rule: -laplace(rule[2] - rule[3], rule[3]))


def predict(rules, training_rows, training_labels, rows):
    def first_match(row):
        return next((label for rule, label, _, _ in rules if matches(rule, row)), None)

    pairs = zip(training_rows, training_labels, strict=True)
    left = Counter(label for row, label in pairs if first_match(row) is None)
    left = left or Counter(training_labels)
    default = max(sorted(left), key=left.get)
    return [default if first_match(row) is None else first_match(row) for row in rows]
