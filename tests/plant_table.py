"""A synthetic table for the tests of saved models."""

import numpy as np


def write_plants(path, seed, has_labels=True):
    """Write a table with an id, numbers, a category, empty cells and text labels."""
    rng = np.random.default_rng(seed)
    rows = [["id", "height", "leaves", "soil", "kind"]]
    for number in range(80):
        is_fern = rng.random() < 0.5
        height = "" if number % 9 == 0 else f"{rng.normal(40 + 30 * is_fern, 10):.1f}"
        soil = rng.choice(["clay", "sand", "peat"])
        kind = "fern" if is_fern else "moss"
        rows.append([f"{seed}{number:03}", height, str(rng.poisson(4 + 5 * is_fern)), soil, kind])
    path.write_text("".join(",".join(row if has_labels else row[:-1]) + "\n" for row in rows))
