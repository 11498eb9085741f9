"""The constants that shape a model. Losses, gains and penalties are in nats.

`python -m benchmarks.tuning` varies each of them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """A constant called ``trusted_...`` is added to its namesake, times `Problem.trust`."""

    trusted_columns: int = 40
    """A table of up to so many columns is trusted fully."""

    # The ridge of a rule. `gains.ridge` has the formula.
    ridge_strength: float = 3.0
    trusted_ridge_strength: float = 7.0
    least_evidence: float = 0.03
    trusted_least_evidence: float = 2.0
    imagined_rows: float = 16.0
    imagined_rare: float = 0.3
    optimism: float = 2.0
    """A degree of freedom lowers the training loss this far below the loss on new rows."""
    extra_optimism: float = 0.6
    """This is added to it, divided by `Problem.rivalry`."""
    trusted_extra_optimism: float = 0.7

    # What chance gains from the form of a rule, in naming costs.
    conjunction_cost: float = 0.6
    """Each further condition costs this much."""
    threshold_cost: float = 0.2
    """The best of 255 thresholds costs this much."""
    category_cost: float = 0.4
    """Each category that is picked from 64 or more costs this much."""
    interaction: float = 0.07
    """These costs fall once significant conjunctions explain this share of the null loss."""
    least_doubt: float = 0.2
    """They fall at most to this share."""

    # Where the search stops if there is no budget.
    size_cost: float = 5.5e-5
    """A weak rule must save this share of the null loss for each of its conditions."""
    trusted_size_cost: float = 3e-4
    weakest_gain: float = 0.3
    """It must also save this much."""
    trusted_weakest_gain: float = 0.1
    weak_conditions: float = 20.0
    """Each rule of borderline significance vouches for so many weak conditions."""

    # The effort of a round.
    overshoot: float = 0.25
    """A round may pass the budget by this share, before it drops the least useful rules."""
    least_progress: float = 0.005
    """A round is idle if it saves less than this share of the loss."""
    candidates_a_place: int = 3
    agreeing: float = 4
    parents: int = 24
    runners_up: int = 8
    extensions_a_parent: int = 4
    refit_steps: int = 4
    tempering: float = 8.0
    """Dropping is judged with a weight of this size halved. See `Stepwise.drop`."""


TUNING = Tuning()
