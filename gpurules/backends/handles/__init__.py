"""What a learner holds in place of data that stays on the device: rows, models and rankings."""
