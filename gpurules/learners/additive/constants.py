"""Every constant that shapes a voting model. Losses, gains and penalties are in nats."""

from gpurules.backends.reductions.gains import Prior

# What a rule is expected to say. Most of a few columns matter, while most of many terms must first
# show that they do: `Problem.trust` falls from 1 to 0 between the two.

PRIOR = Prior(strength=3.0, least_evidence=0.03, imagined_rows=16.0, imagined_rare=0.3)
TRUSTED_COLUMNS, TRUSTED_STRENGTH, TRUSTED_EVIDENCE = 40, 7.0, 2.0
"""Up to so many columns are trusted fully, which adds the other two to the prior's."""
MOST_IMAGINED = 0.1
"""Of all the rows, so that a tiny table can still speak for itself."""
WEAKEST_RIDGE, STRONGEST_RIDGE = 1 / 8, 8.0
"""How far held-out rows may scale the ridges."""

# What a rule costs.

MOST_NAMING_COST = 0.04
"""Of the loss without rules: a tiny table could never pay ln(items) for a condition."""
CONJUNCTION_COST, THRESHOLD_COST = 0.6, 0.2
"""Of the naming cost: what chance gains from a further condition, and from the best of 255 cuts."""
LEAST_PENALTY = 0.05
KEEPING = 0.8
"""Of the penalty, for a rule to stay: rules at the margin would otherwise come and go."""

# The size, where the learner chooses it.

N_FOLDS, HELD_OUT_MINORITY = 5, 1000
"""As many of the folds are used as hold so many rows outside the largest class."""
PENALTY_DECAY = 0.65
SIZE_COST, TRUSTED_SIZE_COST = 5e-5, 3.5e-4
"""The share of the loss without rules that a condition must save on held-out rows."""
LIKELY, SURE, NOTABLE = 4.0, 12.0, 0.02
"""Weak rules must save so much there in all: the less will do if it is this share of that loss."""
NOISE = 1.0
"""What a larger model must save there over a smaller."""
PATIENCE, LEAST_PATIENCE = 1.5, 30
"""The search ends this far past the best size."""
MOST_SIZE, MOST_SIZE_AN_OUTPUT = 1400, 30

# A round. These set the effort, and change a model little.

GROWTH, FEWEST_NEW = 1.0, 8
"""A round adds this share of the model's rules, and at least so many."""
OVERSHOOT, FEWEST_OVER = 0.25, 4
"""How far it may pass the budget, before the least useful rules are dropped."""
POLISHING_ROUNDS, ROUNDS_AFTER_FOLDS = 4, 2
"""At the final size, in which better rules take the place of worse."""
CANDIDATES_A_PLACE = 3
PARENTS, BEAM_WIDTH, BEAM_DEPTH, EXTENSIONS_A_PARENT = 24, 8, 2, 4
JOINED_RULES, RULES_ON_TRIAL, TRIAL_GAIN = 8, 4, 0.1
"""The best few rules are joined in pairs, and a few that gain this share of the penalty tried."""
MOST_CATEGORIES_LISTED = 256
FEW_COLUMNS = 256
"""Up to here, extensions are cheap: even a condition that gains nothing gets some, as XOR needs."""
SWEPT_CELLS, NARROWEST_BLOCK, WIDEST_BLOCK = 2**21, 16, 192
"""Overlaps are known within blocks of rules, as wide as so much work on the host allows."""
LEAST_MINORITY, MINORITY_A_CONDITION, LEAST_POSITIVES = 2**14, 64, 256
"""Rules are chosen on a sample that has so many rows outside the largest class, and in each."""
REFIT_STEPS, REFIT_STEPS_AFTER_DROPS, LAST_REFIT_STEPS = 4, 2, 10
LONGEST_STEP = 3.0

# Whole points.

POINTS_A_DOUBLING = (4, 8, 16, 32)
ROUNDING_LOSS = 0.005
"""Of what the rules gain. The coarsest points that lose no more are taken."""
LEAST_F1_GAIN = 0.01
"""With several labels a row: what a lower threshold than even odds must add to the micro-F1."""
