"""A data set function: two synthetic, interleaved half circles."""

from sklearn.datasets import make_moons

from data.splits import Split, Splits


def moons(sample_count: int, noise: float) -> Splits:
    """Generate `sample_count` samples for each split. The arguments come from moons.yaml."""
    train = make_moons(sample_count, noise=noise, random_state=0)  # a tuple (X, y)
    val = make_moons(sample_count, noise=noise, random_state=1)
    X_test, _ = make_moons(sample_count, noise=noise, random_state=2)
    return Splits("classification", train, val, Split(X_test))
