"""A small synthetic data set in the directory layout of the upper-body assignment."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from data.scenes import scenes


def write_annotations(path, boxes_by_image):
    """Write 0-based, end-exclusive boxes as 1-based, inclusive ones."""
    cells = np.empty((1, len(boxes_by_image)), object)
    for index, boxes in enumerate(boxes_by_image):
        cells[0, index] = (np.rint(boxes).reshape(-1, 4) + np.array([1, 1, 0, 0])).T.astype("u2")
    savemat(path, {"ubAnno": cells})


def write_upper_body(directory, count=6):
    """Write trainIms/, valIms/ and testIms/ with `count` scenes each, and both annotation files."""
    directory = Path(directory)
    splits = scenes(count)
    for name in ("train", "val", "test"):
        split = getattr(splits, name)
        (directory / f"{name}Ims").mkdir(parents=True, exist_ok=True)
        for number, pixels in enumerate(split.X, 1):
            Image.fromarray(pixels).save(directory / f"{name}Ims" / f"{number:04d}.jpg", quality=90)
        if name != "test":
            write_annotations(directory / f"{name}Anno.mat", split.y)
    return directory
