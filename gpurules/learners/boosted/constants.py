"""Every constant that shapes a voting model. Losses, gains and penalties are in nats."""

from gpurules.backends.reductions.gains import Prior

# What a rule is expected to say, and what it costs.

PRIOR = Prior(strength=3.0, least_evidence=0.03, imagined_rows=16.0, imagined_rare=0.3)
MOST_IMAGINED = 0.1
"""Of all the rows, so that a tiny table can still speak for itself."""
MOST_NAMING_COST = 0.04
"""Of the loss without rules: a tiny table, or class, could never pay ln(items) for a condition."""
CONJUNCTION_COST = 0.6
"""Of the naming cost, for each further condition: the best of many extensions gains by chance."""
LEAST_PENALTY = 0.05
KEEPING = 0.8
"""Of the penalty, for a rule to stay: rules at the margin would otherwise come and go."""

# A round.

GROWTH, FEWEST_NEW = 0.5, 8
"""A round adds this share of the model's rules, and at least so many."""
OVERSHOOT, FEWEST_OVER = 0.25, 4
"""How far it may pass the budget, before the least useful rules are dropped."""
CANDIDATES_A_PLACE = 3
PARENTS, BEAM_WIDTH, BEAM_DEPTH, EXTENSIONS_A_PARENT = 24, 8, 2, 4
JOINED_RULES = 8
MOST_CATEGORIES_LISTED = 256
FEW_COLUMNS = 256
"""Up to here, a condition that gains nothing alone is tried as a parent, as XOR needs."""
SWEPT_CELLS, NARROWEST_BLOCK, WIDEST_BLOCK = 2**22, 16, 192
"""Overlaps are known within blocks of rules, as wide as so much work on the host allows."""
LEAST_MINORITY, MINORITY_A_CONDITION = 2**14, 64
"""Rules are chosen on a sample that has at least so many rows outside the largest class."""
REFIT_STEPS, REFIT_STEPS_AFTER_DROPS, LAST_REFIT_STEPS = 4, 2, 10
LONGEST_STEP = 3.0
POLISHING_ROUNDS = 3
"""At the final size, in which better rules take the place of worse."""

# The size, where the learner chooses it.

N_FOLDS, HELD_OUT_MINORITY = 5, 1000
"""As many of the folds are used as hold so many rows outside the largest class."""
PENALTY_DECAY = 0.65
SIZE_COST = 2e-4
"""The share of the held-out loss that a condition must save, with one output."""
SIGNIFICANT, NOISE = 6.0, 2.0
"""A larger model must do better by this much on the held-out rows."""
PATIENCE, LEAST_PATIENCE = 1.5, 30
"""The search ends this far past the best size."""
MOST_SIZE, MOST_SIZE_AN_OUTPUT = 1400, 30
WEAKEST_RIDGE, STRONGEST_RIDGE = 1 / 8, 8.0

# Whole points.

POINTS_A_DOUBLING = (4, 8, 16, 32)
ROUNDING_LOSS = 0.005
"""Of what the rules gain. The coarsest points that lose no more are taken."""
TEMPER = 2
DEBUG = 0
FINAL_GROWTH = 1.25
EFFORT = 4
TRIAL_GAIN = 0.1
RULES_ON_TRIAL = 4
THRESHOLD_COST = 0.2
TRUSTED_COLUMNS = 40
TRUSTED_EVIDENCE = 2
TRUSTED_RIDGE = 3.5
TRIAL_FROM = 0.5
CH = 0
