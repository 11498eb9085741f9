"""The estimators of the published algorithms, from rule learning with negation to ZeroR."""

import math
from dataclasses import KW_ONLY, dataclass, replace

from numpy.random import RandomState

from gpurules.backends.engine import Engine
from gpurules.backends.engine.selection import Effort
from gpurules.backends.reductions.feature_scores import FEATURE_SCORES
from gpurules.encoding.labels.targets import Targets
from gpurules.encoding.training import Encoded, Options
from gpurules.errors import InputError
from gpurules.estimators.base import RuleEstimator
from gpurules.estimators.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_number,
    check_random_state,
    seed_from,
)
from gpurules.learners.covering.negation import STRATEGIES, NegationLearner
from gpurules.learners.covering.olex import learn_olex
from gpurules.learners.covering.reduced_error import learn_irep, learn_rep
from gpurules.learners.covering.ripper import learn_ripper
from gpurules.learners.covering.sequential import Grower
from gpurules.learners.covering.swap1 import learn_swap1
from gpurules.learners.decision_list import decision_list
from gpurules.learners.mining.cover import CoverLearner
from gpurules.learners.mining.query import offered_codes
from gpurules.learners.search import Search
from gpurules.learners.theory import Theory
from gpurules.learners.trees.one_r import learn_one_r
from gpurules.learners.trees.part import learn_part
from gpurules.learners.trees.tree import TreeGrower
from gpurules.learners.trees.tree_rules import learn_tree_rules

LONGEST_RULE = 12
"""A mined rule is compared with each subset of its conditions, which limits its length."""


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


@dataclass(repr=False, eq=False)
class PrunedRuleEstimator(RuleEstimator):
    """The base of the estimators that learn a list of rules class by class, rarest first.

    It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    negation : bool
        Whether rules may use ``!=`` and ``NOT term``.
    max_conditions : int or None
        The most conditions in a rule.
    random_state : int, RandomState or None
        Seeds the splits into growing and pruning rows. None is 0. Each fit draws its seed anew
        from a ``RandomState``.
    """

    negation: bool = False
    max_conditions: int | None = None
    random_state: int | RandomState | None = 0

    def check_parameters(self) -> None:
        check_flag("negation", self.negation)
        check_count("max_conditions", self.max_conditions, optional=True)
        check_random_state(self.random_state)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(is_sequential=True)

    def _grower(self, engine: Engine) -> Grower:
        return Grower(engine, self.negation, self.max_conditions, seed_from(self.random_state))


@dataclass(repr=False, eq=False)
class RipperClassifier(PrunedRuleEstimator):
    """A short list of rules by RIPPER (Cohen, 1995), behaving like Weka's JRip.

    It also takes the parameters of `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_weight : float
        The least weight of positives that a condition must keep.
    n_optimisations : int
        How many times each rule is revisited.
    """

    min_weight: float = 2
    n_optimisations: int = 2

    def check_parameters(self) -> None:
        check_number("min_weight", self.min_weight, 0, math.inf)
        check_count("n_optimisations", self.n_optimisations, least=0)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_ripper(self._grower(engine), self.min_weight, self.n_optimisations)


@dataclass(repr=False, eq=False)
class RepClassifier(PrunedRuleEstimator):
    """A list of rules by reduced error pruning (Brunk and Pazzani, 1991).

    A class's rules overfit two thirds of the rows, and are then simplified together on the rest.
    It also takes the parameters of `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_coverage : float
        A rule stops growing before it covers less than this share of its class. That bounds the
        number of overfitted rules on large data. With 0 there is no bound, as published.
    """

    min_coverage: float = 0.001

    def check_parameters(self) -> None:
        check_number("min_coverage", self.min_coverage, 0, 1)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_rep(self._grower(engine), self.min_coverage)


@dataclass(repr=False, eq=False)
class IrepClassifier(PrunedRuleEstimator):
    """A list of rules by incremental reduced error pruning (Fürnkranz and Widmer, 1994).

    Each rule is pruned as soon as it is grown. It takes the parameters of `PrunedRuleEstimator`
    and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_irep(self._grower(engine))


@dataclass(repr=False, eq=False)
class Swap1Classifier(PrunedRuleEstimator):
    """A list of rules by Swap-1 (Weiss and Indurkhya, 1993).

    Rules grow by swapping conditions as well as adding them. They are pruned by their weakest
    links, to the size that does best on held-out rows. It also takes the parameters of
    `PrunedRuleEstimator` and `RuleEstimator`.

    Parameters
    ----------
    min_coverage : float
        The least share of its class's uncovered rows that a rule of the covering set must cover.
    """

    min_coverage: float = 0.1

    def check_parameters(self) -> None:
        check_number("min_coverage", self.min_coverage, 0, 1)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_swap1(self._grower(engine), self.min_coverage)


@dataclass(repr=False, eq=False)
class TreeEstimator(RuleEstimator):
    """The base of the estimators that grow trees. It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    min_weight : float
        A split needs two branches of at least this weight.
    confidence : float
        The confidence level of the pessimistic error estimate. Lower values prune more.
    max_conditions : int or None
        The most conditions in a rule.
    """

    min_weight: float = 2
    confidence: float = 0.25
    max_conditions: int | None = 12

    def check_parameters(self) -> None:
        check_number("min_weight", self.min_weight, 1e-6, math.inf)
        check_number("confidence", self.confidence, 1e-6, 0.5)
        check_count("max_conditions", self.max_conditions, optional=True)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(is_sequential=True)


@dataclass(repr=False, eq=False)
class PartClassifier(TreeEstimator):
    """A list of rules by PART (Frank and Witten, 1998): each is a leaf of a partial tree.

    It takes the parameters of `TreeEstimator` and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_part(TreeGrower(engine, self.min_weight, self.confidence), self.max_conditions)


@dataclass(repr=False, eq=False)
class TreeRulesClassifier(TreeEstimator):
    """The paths of a pruned tree, simplified into rules that vote, in the manner of C5.0.

    It takes the parameters of `TreeEstimator` and `RuleEstimator`.
    """

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        grower = TreeGrower(engine, self.min_weight, self.confidence)
        return learn_tree_rules(grower, self.max_conditions)


@dataclass(repr=False, eq=False)
class AssociationRuleClassifier(RuleEstimator):
    """A few mined rules that cover each class, and vote. It follows Antonie and Zaïane (2004).

    It also takes the parameters of `RuleEstimator`, with 16 as the default of ``max_bins``.

    Parameters
    ----------
    min_support : float
        A rule must be right on this share of all rows, not counting those of earlier rules.
    min_confidence : float
        This share of the rows that a rule covers must have its label, counted in the same way.
    max_conditions : int
        The most conditions in a rule, up to 12.
    max_features : int
        How many conditions each round of mining combines: those most correlated with the class.
    negation : bool
        Whether rules may use ``NOT term`` and ``!=``.
    """

    min_support: float = 0.0
    min_confidence: float = 0.0
    max_conditions: int = 3
    max_features: int = 32
    negation: bool = True
    _: KW_ONLY
    max_bins: int = 16

    def check_parameters(self) -> None:
        check_number("min_support", self.min_support, 0, 1)
        check_number("min_confidence", self.min_confidence, 0, 1)
        check_count("max_conditions", self.max_conditions)
        if self.max_conditions > LONGEST_RULE:
            raise InputError(
                f"max_conditions must be at most {LONGEST_RULE}, not {self.max_conditions}"
            )
        check_count("max_features", self.max_features)
        check_flag("negation", self.negation)
        super().check_parameters()

    def _effort(self) -> Effort:
        return Effort(counting=10 ** max(int(self.max_conditions) - 2, 0))

    def _encoding(self) -> Options:
        return replace(super()._encoding(), binary_is_presence=True)

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        limits = (self.max_conditions, self.max_features, self.min_support, self.min_confidence)
        return CoverLearner(engine, offered_codes(engine, self.negation), *limits).learn()


@dataclass(repr=False, eq=False)
class ZeroRClassifier(RuleEstimator):
    """Always the heaviest class: the score to beat. It takes the parameters of `RuleEstimator`."""

    _is_baseline = True

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return decision_list(engine, [], why_empty=None, estimate="add-one")


@dataclass(repr=False, eq=False)
class OneRClassifier(RuleEstimator):
    """A rule for each value of the one column, or term, that gets the most rows right.

    It also takes the parameters of `RuleEstimator`.

    Parameters
    ----------
    min_bucket : float
        The least weight of the majority class in an interval of a numeric column.
    """

    min_bucket: float = 6

    # One column cannot reach the score that scikit-learn's checks expect.
    _is_baseline = True

    def check_parameters(self) -> None:
        check_number("min_bucket", self.min_bucket, 0, math.inf)
        super().check_parameters()

    def _learn(self, engine: Engine, encoded: Encoded, targets: Targets) -> Search[Theory]:
        return learn_one_r(engine, self.min_bucket)
