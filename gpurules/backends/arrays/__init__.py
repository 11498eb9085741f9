"""What all backends are built of: devices, masks of bits, the item matrix, hashes and threads."""
