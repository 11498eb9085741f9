"""Rules that vote with points, each fitted to what the others leave unexplained."""
