"""An example of a custom kernel."""

import numpy as np
from scipy.spatial.distance import cdist


class LaplacianKernel:
    """exp(−mean |a − b| / bandwidth), for dense samples a and b."""

    def __init__(self, bandwidth: float = 1.0) -> None:
        self.bandwidth = bandwidth

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        """Return a row for each sample of `A`, and a column for each sample of `B`."""
        return np.exp(-cdist(A, B, "cityblock") / (A.shape[1] * self.bandwidth))
