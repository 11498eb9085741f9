"""Plain rules, where a match decides."""
