"""The speed targets, each measured beside its peers: ``python -m benchmarks.speed``."""
