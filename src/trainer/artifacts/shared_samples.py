"""One file of training samples, from which the kernel models of a sweep take their support vectors.

Each model directory holds a hard link to it, and so stays complete when it is moved or copied.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data.schema import Samples
from models._numeric.cache import hash_matrix
from trainer.artifacts import files
from trainer.artifacts.links import link_files
from trainer.artifacts.result import SAMPLES_FILE

SAMPLES_KEY = "samples"
MIN_SHARED_BYTES = 1 << 20
MIN_SUPPORT_FRACTION = 0.5  # of the samples, so that a model at most doubles in size


@dataclass(frozen=True)
class SharedSamples:
    """The preprocessed samples that a model was fitted on, and a directory that all jobs share."""

    X: Samples
    directory: Path

    def covers(self, estimator: object) -> bool:
        """Return whether `estimator` has many `support_vectors_`, equal to the rows `support_`."""
        vectors = vars(estimator).get("support_vectors_")
        if not isinstance(vectors, np.ndarray) or not isinstance(self.X, np.ndarray):
            return False
        is_large = vectors.nbytes >= max(MIN_SHARED_BYTES, MIN_SUPPORT_FRACTION * self.X.nbytes)
        if not is_large or vectors.dtype != self.X.dtype:
            return False
        return np.array_equal(vectors, self.X[vars(estimator)["support_"]])

    def link_into(self, model_directory: Path) -> None:
        """Link the file of the samples into `model_directory`. The first job writes it."""
        source_directory = self.directory / hash_matrix(self.X)
        if not (source_directory / SAMPLES_FILE).exists():
            with files.open_staging_directory(source_directory) as staging:
                np.savez(staging / SAMPLES_FILE, allow_pickle=False, **{SAMPLES_KEY: self.X})
                files.move_into(source_directory, staging)
        link_files(source_directory, [SAMPLES_FILE], model_directory)
