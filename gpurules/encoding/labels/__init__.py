"""The labels, numeric targets and weights of the training rows."""
