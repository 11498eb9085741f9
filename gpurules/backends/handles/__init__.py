"""The handles that a learner holds on data on the device: rows, models and rankings."""
