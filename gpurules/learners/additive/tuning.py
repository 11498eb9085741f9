"""The constants that shape a model. Losses, gains and penalties are in nats.

`python -m benchmarks.tuning` shows what each is worth.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tuning:
    """A constant called ``narrow_x`` is multiplied by `Problem.narrowness`, and added to ``x``."""

    # The ridge of a rule is its strength / (least evidence + squared log odds ratio), where the
    # odds are smoothed by imagined rows. `gains.ridge` has the formula.
    ridge_strength: float = 3.0
    narrow_ridge_strength: float = 7.0
    least_evidence: float = 0.03
    narrow_least_evidence: float = 2.0
    imagined_rows: float = 16.0
    narrow_imagined_rows: float = -5.0
    imagined_rare: float = 0.3
    amount_ridge: float = 16.0
    """A regression's largest ridge is this, divided by the variance of the target."""
    freedom_a_rule: float = 3.0
    """A regression's estimate of the noise allows so many degrees of freedom for each rule."""
    optimism: float = 2.0
    """A degree of freedom puts the training loss about this far below the loss on new rows."""
    extra_optimism: float = 0.6
    """This is divided by `Problem.multiclass_factor`, and added to the optimism."""
    narrow_extra_optimism: float = 0.5

    # These set a rule's chance gain. The costs are in units of `Problem.naming_cost`.
    conjunction_cost: float = 0.6
    """Each further condition on a large vocabulary costs this much."""
    threshold_cost: float = 0.2
    """The best of 255 thresholds costs this much."""
    category_cost: float = 0.4
    """Each category that is picked from 64 or more costs this much."""
    interaction: float = 0.07
    """The costs fall once significant conjunctions explain this share of the null loss."""
    least_chance_scale: float = 0.13
    """They fall to no less than this share."""
    agreeing_rows: float = 4.0
    """An exception needs one more naming cost of evidence for so many rows that contradict it."""
    prefix_margin: float = 0.3
    """A prefix must gain this much more than any term that starts with it."""

    # These say where the search stops if there is no budget.
    size_cost: float = 5.5e-5
    """A weak rule must save this share of the null loss for each of its conditions."""
    narrow_size_cost: float = 2.5e-4
    weakest_gain: float = 0.3
    """It must also save so many nats."""
    narrow_weakest_gain: float = 0.28
    weak_conditions: int = 20
    """Each sign of weak effects allows so many more conditions. See `Stepwise.add_weak_rules`."""

    # These set the effort of the search.
    least_progress: float = 0.005
    """A round has made no progress if it saves less than this share of the loss."""
    parents: int = 24
    """A round extends so many parents, times the square root of the number of outputs."""
    extensions_a_parent: int = 6
    refit_steps: int = 4
    tempering: float = 8.0
    """When rules are dropped, the Hessian is taken with a weight of this size halved."""


TUNING = Tuning()
