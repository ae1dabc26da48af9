"""The compiled loops of `DualCD`. The upper bound of τᵢⱼ is `cost * (j == label)`."""

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import RowView, add_scaled_row, compute_row_dot, prefetch_row
from models.base import Array


@jit
def reset_active_set(
    scores: Array, labels: Array, costs: Array, duals: Array, active: Array
) -> None:
    """Recompute `active` for all samples and classes from `scores` (classes × samples)."""
    gradient = np.empty(len(scores))
    for i in range(len(labels)):
        for j in range(len(scores)):
            gradient[j] = scores[j, i] + (j != labels[i])
            active[i, j] = True
        _shrink_classes(gradient, duals[i], labels[i], costs[i], active[i])


@jit(inline="always")
def _shrink_classes(
    gradient: Array, tau: Array, label: int, cost: float, active: Array
) -> tuple[int, float]:
    """Deactivate the classes held at their bound; return the active count and the sample's gap."""
    min_gradient = np.inf
    max_gradient = -np.inf
    for j in range(len(tau)):
        if active[j]:
            max_gradient = max(max_gradient, gradient[j])
            if tau[j] < cost * (j == label):
                min_gradient = min(min_gradient, gradient[j])
    active_count = 0
    gap = 0.0
    for j in range(len(tau)):
        if active[j] and gradient[j] >= min_gradient:
            active_count += 1
            gap += (cost * (j == label) - tau[j]) * (max_gradient - gradient[j])
        else:
            active[j] = False
    if active_count < 2:
        for j in range(len(tau)):
            active[j] = False
    return active_count, gap


@jit(error_model="numpy")
def update_samples(
    rows: RowView,
    fit_intercept: bool,
    labels: Array,
    costs: Array,
    squared_norms: Array,
    duals: Array,
    weights: Array,
    active: Array,
    order: Array,
    stays_active: Array,
) -> tuple[float, int]:
    """Optimize τᵢ for each i in `order`; return the summed gap and the dot product count.

    With two classes, `weights[0]` is implicitly `-weights[1]`, and is neither read nor written.
    """
    class_count = len(weights)
    first_class = int(class_count == 2)
    gradient = np.empty(class_count)
    is_free = np.empty(class_count, np.bool_)
    total_gap = 0.0
    dot_count = 0
    for index in range(len(order)):
        i = order[index]
        prefetch_row(rows, order[min(index + 1, len(order) - 1)])
        label = labels[i]
        cost = costs[i]
        tau = duals[i]
        curvature = max(squared_norms[i], 1e-12 / cost)  # positive for an all-zero sample too
        for j in range(first_class, class_count):
            if active[i, j]:
                gradient[j] = compute_row_dot(rows, i, weights[j]) + (j != label)
                if fit_intercept:
                    gradient[j] += weights[j, -1]
                dot_count += 1 + first_class
        if first_class:
            gradient[0] = 1 - gradient[1]
        free_count, gap = _shrink_classes(gradient, tau, label, cost, active[i])
        stays_active[index] = free_count > 1
        if not gap > 0:
            continue
        total_gap += gap

        # Michelot's projection: all classes that end below their bound have the gradient `level`.
        for j in range(class_count):
            is_free[j] = active[i, j]
        level = 0.0
        previous_count = 0
        while free_count != previous_count and free_count > 0:
            previous_count = free_count
            level = 0.0
            for j in range(class_count):
                if is_free[j]:
                    level += gradient[j] - curvature * tau[j]
                else:
                    level -= curvature * cost * (j == label)
            level /= free_count
            for j in range(class_count):
                if is_free[j] and tau[j] + (level - gradient[j]) / curvature >= cost * (j == label):
                    is_free[j] = False
                    free_count -= 1

        for j in range(class_count):
            if active[i, j]:
                if not is_free[j]:
                    new_tau = cost * (j == label)
                elif free_count == 1:  # Σⱼ τᵢⱼ = 0 gives the value without rounding error
                    new_tau = 0.0 if j == label else -cost
                else:
                    new_tau = tau[j] + (level - gradient[j]) / curvature
                if new_tau != tau[j] and j >= first_class:
                    add_scaled_row(rows, i, new_tau - tau[j], weights[j])
                    if fit_intercept:
                        weights[j, -1] += new_tau - tau[j]
                tau[j] = new_tau
    return total_gap, dot_count
