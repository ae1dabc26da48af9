"""The weighted hinge loss of both SVMs: the cost of each sample, and the primal objective."""

from collections.abc import Hashable, Mapping

import numpy as np

from models._numeric.validation import check_non_negative, check_positive
from models.base import Array, ArrayLike

ClassWeight = str | Mapping[Hashable, float] | None


def compute_sample_costs(
    C: float,
    class_weight: ClassWeight,
    sample_weight: ArrayLike | None,
    classes: Array,
    labels: Array,
) -> Array:
    """Return each sample's cost per unit of hinge loss: C · sample weight · class weight."""
    C = check_positive("C", C)
    weights = np.ones(len(labels)) if sample_weight is None else np.array(sample_weight, float)
    if weights.shape != labels.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight must be {len(labels)} finite numbers of at least 0")
    class_totals = np.bincount(labels, weights, len(classes))
    costs = C * weights * _compute_class_weights(class_weight, classes, class_totals)[labels]
    if np.count_nonzero(np.bincount(labels, costs)) < 2:
        raise ValueError(
            "sample_weight and class_weight must be above zero for samples of at least two classes"
        )
    return costs


def _compute_class_weights(class_weight: ClassWeight, classes: Array, class_totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return class_totals.mean() / np.where(class_totals > 0, class_totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be balanced or a weight for each label, not {class_weight!r}"
        )
    # The command line passes every label as a string.
    indices: dict[Hashable, int] = {str(label): k for k, label in enumerate(classes.tolist())}
    indices |= {label: k for k, label in enumerate(classes.tolist())}
    weights = np.ones(len(classes))
    for label, weight in class_weight.items():
        index = indices.get(label, indices.get(str(label)))
        if index is None:
            raise ValueError(f"class_weight names {label!r}, which is not a training label")
        weights[index] = check_non_negative(f"class_weight of {label}", weight)
    return weights


def compute_primal_objective(squared_norm: Array | float, margins: Array, costs: Array) -> Array:
    """Return ½‖w‖² + Σ cost·max(0, 1 − margin), summed over the last axis of `margins`."""
    return squared_norm / 2 + (costs * np.maximum(1 - margins, 0)).sum(axis=-1)


def find_best_scale(squared_norm: float, margins: Array, costs: Array) -> tuple[float, float]:
    """Return the factor ≥ 1 on the weights that minimizes the primal objective, and the minimum.

    At a large C, a margin slightly below 1 costs much more than scaling the weights up.
    """
    is_inside_margin = (margins > 0) & (margins < 1)
    order = np.argsort(-margins[is_inside_margin])
    sorted_margins = margins[is_inside_margin][order]
    # The loss is piecewise linear in the factor, with a breakpoint at each 1/margin.
    sample_slopes = costs[is_inside_margin][order] * sorted_margins
    slopes = np.append(sample_slopes[::-1].cumsum()[::-1], 0)
    slopes += (costs * np.minimum(margins, 0)).sum()
    scale = 1.0
    if squared_norm > 0:
        with np.errstate(over="ignore"):
            breakpoints = np.append(1 / sorted_margins, np.inf)
            scale = max(1.0, float(np.minimum(slopes / squared_norm, breakpoints).max()))
    scale *= 1 + 1e-15  # keeps a margin of exactly 1 from being rounded down
    return scale, float(compute_primal_objective(scale**2 * squared_norm, scale * margins, costs))
