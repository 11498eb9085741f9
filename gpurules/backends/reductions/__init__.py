"""The reductions of histograms to the few numbers that a learner asks for, in the array API."""
