from dataclasses import dataclass

@dataclass(frozen=True)
class Tuning:
    ridge_strength: float = 3.0
    least_evidence: float = 0.03
    imagined_rows: float = 16.0
    imagined_rare: float = 0.3
    trusted_columns: int = 40
    trusted_strength: float = 7.0
    trusted_evidence: float = 2.0
    most_imagined: float = 0.1
    optimism: float = 2.7
    widest_stiffness: float = 8.0
    sure: float = 10.0
    most_naming_cost: float = 0.04
    conjunction_cost: float = 0.6
    threshold_cost: float = 0.2
    member_cost: float = 0.2
    least_penalty: float = 0.05
    weakest: float = 0.3
    keeping: float = 0.8
    size_cost: float = 5e-5
    trusted_size_cost: float = 2.5e-4
    significant: float = 0.5
    borderline: float = 6.0
    vouched: float = 25
    most_size: int = 1400
    most_size_an_output: int = 30
    fewest_new: int = 8
    overshoot: float = 0.25
    progress: float = 0.01
    patience: int = 2
    candidates_a_place: int = 3
    parents: int = 24
    beam_width: int = 8
    beam_depth: int = 2
    extensions_a_parent: int = 4
    least_effort: float = 0.125
    swept_cells: int = 2**21
    widest_block: int = 256
    least_minority: int = 2**14
    minority_a_condition: int = 64
    least_positives: int = 256
    refit_steps: int = 4
    rounding_loss: float = 0.005
    least_f1_gain: float = 0.01
    temper: float = 12
    temper2: float = 0
    x1: float = 1
    x2: float = 1
    x3: float = 1
    x4: float = 1
    x5: float = 1


TUNING = Tuning()
