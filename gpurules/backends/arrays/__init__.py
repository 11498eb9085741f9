"""The parts that all backends share: devices, bit masks, the item matrix, hashes and threads."""
