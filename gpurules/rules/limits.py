"""How large a model may be: far above real use, and low enough to refuse a wrong file quickly."""

MAX_FILE_BYTES = 64 << 20
MAX_LINE_LENGTH = 1_000_000
MAX_RULES = 200_000
MAX_CONDITIONS = 1_000
MAX_MEMBERS = 10_000
MAX_WIDTH = 2**62
MAX_WEIGHT = 1e300
MAX_POINTS = 10**9
"""With `MAX_RULES`, this keeps every total exact in a float64."""
MIN_SCALE, MAX_SCALE = 1e-9, 1e9
"""With a smaller scale, totals one point apart could round to the same probability."""
MAX_TOTAL = 2**53
"""The most that the points of a regression model may add up to, whatever their signs."""
MIN_EXPONENT, MAX_EXPONENT = -307, 292
"""The powers of ten that one such point may stand for. Every total is then a normal float."""
