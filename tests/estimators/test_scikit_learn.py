import pickle

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpurules import RuleRegressor
from gpurules.estimators import LEARNERS
from tests.estimators.samples import every_learner, mixed_table, quick, quiet

pytestmark = quiet


# Those that the check happens to catch. Others, such as RIPPER, pass by luck.
SPLITS_AT_RANDOM = {"RepClassifier", "IrepClassifier", "Swap1Classifier"}


def expected_failures(estimator):
    reason = "a random split cannot put the copies of a row where it puts one weighted row"
    layouts = ("dense", "sparse") if type(estimator).__name__ in SPLITS_AT_RANDOM else ()
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in layouts}


@parametrize_with_checks(
    [Learner() for Learner in dict.fromkeys([*LEARNERS.values(), RuleRegressor])],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    # For an estimator without a decision function, this check would only skip.
    is_for_scores = check.func.__name__.endswith("output_format_decision_function")
    if hasattr(estimator, "decision_function") or not is_for_scores:
        check(estimator)


@every_learner
def test_in_a_pipeline_in_a_grid_search_and_through_pickle(Learner):
    table, y = mixed_table(0)
    texts = table["note"].tolist()
    pipeline = make_pipeline(CountVectorizer(), quick(Learner))
    grid = {f"{Learner.__name__.lower()}__class_weight": [None, "balanced"]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(texts, y)
    as_vectoriser = {"analyzer": "alphanumeric", "ngrams": 1, "prefixes": False}
    direct = quick(Learner, class_weight=search.best_estimator_[-1].class_weight, **as_vectoriser)
    direct.fit(texts, y)
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(texts), direct.predict(texts))


@every_learner
def test_a_second_fit_forgets_the_first(Learner):
    table, y = mixed_table(0)
    learner = quick(Learner).fit(table, y)
    assert learner.feature_names_in_.tolist() == list(table)
    with pytest.raises(AttributeError):
        learner.fit(table["note"].tolist(), y).n_features_in_  # noqa: B018
