"""The reasons for a prediction, and what each rule adds to the score."""
