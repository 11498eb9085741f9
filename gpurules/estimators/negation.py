"""`NegationRuleClassifier` and `OlexClassifier`."""

from dataclasses import dataclass, replace

from gpurules.backends.engine import Engine
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded, Options
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import check_choice, check_count, check_flag, check_number
from gpurules.learners.covering.negation import STRATEGIES, NegationLearner
from gpurules.learners.covering.olex import learn_olex
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory


@dataclass(kw_only=True, repr=False, eq=False)
class RankingRuleEstimator(RuleEstimator):
    """The base of the estimators that learn each class against the rest, from ranked features.

    They take multi-label data too, and the parameters of `RuleEstimator`.

    Parameters
    ----------
    feature_score : "chi-square", "information-gain", "odds-ratio" or "gss"
        What ranks the features of a class. Each is signed, so that features of the class lead.
    discretise : "class-aware" or "equal-width"
        How a numeric column is cut into intervals, each of which is then a feature.
    n_divisions : int
        The most intervals in a numeric column.
    """

    feature_score: str = "chi-square"
    discretise: str = "class-aware"
    n_divisions: int = 5

    _learns_multi_label = True

    def check_parameters(self) -> None:
        check_choice("feature_score", self.feature_score, FEATURE_SCORES)
        check_choice("discretise", self.discretise, ("class-aware", "equal-width"))
        super().check_parameters()

    def _encoding(self) -> Options:
        return replace(
            super()._encoding(),
            discretise=self.discretise,  # type: ignore[arg-type]
            n_divisions=self.n_divisions,
            binary_is_presence=True,
        )


@dataclass(repr=False, eq=False)
class NegationRuleClassifier(RankingRuleEstimator):
    """Rules such as ``bike AND NOT honda => x``, by Chua, Coenen and Malcolm's method (2010).

    A rule starts from one feature, in order of its score, and is refined with features that
    only its positives have (UP), that only its negatives have (UN, added negated), or that both
    have (Ov). It also takes the parameters of `RankingRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    strategy : "UP", "UN", "UP-UN-Ov", "UN-UP-Ov" or "UP-or-UN"
        Which features refine a rule. A sequence uses the first kind that is on offer;
        "UP-or-UN" uses whichever gives the higher Laplace estimate.
    max_features : int or None
        How many features of each class are kept. None keeps all.
    max_conditions : int or None
        The most conditions in a rule.
    min_coverage : float
        A rule is dropped if it covers fewer rows than this share of its class.
    min_laplace : float
        A rule is dropped if its Laplace estimate is lower.
    """

    strategy: str = "UP-or-UN"
    max_features: int | None = 1000
    max_conditions: int | None = 5
    min_coverage: float = 0.015
    min_laplace: float = 0.6

    def check_parameters(self) -> None:
        check_choice("strategy", self.strategy, STRATEGIES)
        check_count("max_features", self.max_features, optional=True)
        check_count("max_conditions", self.max_conditions, optional=True)
        check_number("min_coverage", self.min_coverage, 0, 1)
        check_number("min_laplace", self.min_laplace, 0, 1)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return NegationLearner(
            engine,
            multi_label=targets.form != "single",
            strategy=self.strategy,
            max_features=self.max_features,
            max_conditions=self.max_conditions,
            min_coverage=self.min_coverage,
            min_laplace=self.min_laplace,
            feature_score=self.feature_score,
        ).learn()


@dataclass(repr=False, eq=False)
class OlexClassifier(RankingRuleEstimator):
    """For each class, any positive term and no negative term, by Olex (Rullo et al., 2007).

    Terms are chosen greedily for the F-measure. A class gets a rule for each positive term, and
    all its rules share the negative ones. It also takes the parameters of `RankingRuleEstimator`
    and `RuleEstimator`.

    Parameters
    ----------
    max_features : int or None
        How many terms each class adds to the vocabulary. None keeps all.
    negation : bool
        Whether there may be negative terms.
    """

    max_features: int | None = 100
    negation: bool = True

    def check_parameters(self) -> None:
        check_count("max_features", self.max_features, optional=True)
        check_flag("negation", self.negation)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        multi_label = targets.form != "single"
        return learn_olex(engine, multi_label, self.max_features, self.feature_score, self.negation)
