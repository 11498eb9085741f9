"""From histograms to the few numbers that a learner asks for, written once in the array API."""
