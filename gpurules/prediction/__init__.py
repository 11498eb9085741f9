"""A model applied to data: which rules match, and what they decide."""
