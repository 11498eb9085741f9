"""`NegationRuleClassifier` beside scikit-learn's decision tree, on the 20 Newsgroups matrix."""

import resource
import statistics
import time

from sklearn.tree import DecisionTreeClassifier

from benchmarks import datasets
from gpurules import NegationRuleClassifier

REPEATS = 3


def main() -> None:
    data = datasets.newsgroups_matrix()
    learners = {
        "numba": NegationRuleClassifier(max_features=None, backend="numba", n_jobs=1),
        "numpy": NegationRuleClassifier(max_features=None, backend="numpy"),
        "tree": DecisionTreeClassifier(random_state=0),
    }
    learners["numba"].fit(data.X_train[::20], data.y_train[::20])  # compiles the kernels
    seconds: dict[str, list[float]] = {name: [] for name in learners}
    for _ in range(REPEATS):
        for name, learner in learners.items():
            start = time.perf_counter()
            learner.fit(data.X_train, data.y_train)
            seconds[name].append(time.perf_counter() - start)
    assert learners["numba"].rules_ == learners["numpy"].rules_
    for name, learner in learners.items():
        median = statistics.median(seconds[name])
        ratio = statistics.median(seconds["tree"]) / median
        accuracy = learner.score(data.X_test, data.y_test)
        print(
            f"{name}: {median:.2f} s, {ratio:.1f} times the tree's speed, accuracy {accuracy:.1%}"
        )
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
