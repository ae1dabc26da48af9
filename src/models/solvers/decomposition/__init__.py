"""The parts of the decomposition method of SMO: working sets, pair updates, Gram matrices."""
