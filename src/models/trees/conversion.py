"""Converting the trees of LightGBM and scikit-learn to arrays."""

from typing import Any

import numpy as np

from models.base import Array
from models.trees.forest import NODE_DTYPE, Tree

# The bits of LightGBM's `decision_type`.
_CATEGORICAL_BIT = 1
_DEFAULT_LEFT_BIT = 2
_MISSING_IS_NAN_BIT = 8  # without it, NaN is treated as 0
_BITSET_WORD_BITS = 32


def parse_lightgbm_trees(model_text: str, output_count: int) -> list[Tree]:
    """Return the trees in the output of `Booster.model_to_string`."""
    sections = model_text.partition("end of trees")[0].split("\nTree=")[1:]
    return [_parse_tree(text, index % output_count) for index, text in enumerate(sections)]


def _parse_tree(text: str, output: int) -> Tree:
    fields = dict(line.split("=") for line in text.splitlines()[1:] if line)

    def read_field(name: str, dtype: type = np.int64) -> Array:
        return np.fromstring(fields[name], dtype, sep=" ")

    leaf_values = read_field("leaf_value", np.float64)[:, None]
    nodes = np.zeros(len(leaf_values) - 1, NODE_DTYPE)
    if not len(nodes):
        return Tree(nodes, leaf_values, output)
    thresholds = read_field("threshold", np.float64)
    decision_types = read_field("decision_type")
    nodes["feature"] = read_field("split_feature")
    nodes["left"] = read_field("left_child")
    nodes["right"] = read_field("right_child")
    nodes["missing_goes_left"] = np.where(
        decision_types & _MISSING_IS_NAN_BIT,
        decision_types & _DEFAULT_LEFT_BIT > 0,
        thresholds >= 0,
    )
    is_categorical = decision_types & _CATEGORICAL_BIT > 0
    if is_categorical.any():  # the threshold is then the index of a bitset of one or two words
        boundaries = read_field("cat_boundaries")
        words = read_field("cat_threshold", np.uint64)
        high_words = np.where(np.diff(boundaries) > 1, words[boundaries[1:] - 1], 0)
        bitsets = words[boundaries[:-1]] | (high_words << _BITSET_WORD_BITS)
        nodes["left_categories"][is_categorical] = bitsets[thresholds[is_categorical].astype(int)]
        thresholds[is_categorical] = -np.inf
    nodes["threshold"] = thresholds
    return Tree(nodes, leaf_values, output)


def convert_sklearn_tree(tree: Any) -> Tree:
    """Return the `tree_` of a scikit-learn tree that was fitted to one target."""
    is_split = tree.children_left >= 0
    new_indices = np.where(is_split, np.cumsum(is_split) - 1, -np.cumsum(~is_split))
    nodes = np.zeros(np.count_nonzero(is_split), NODE_DTYPE)
    nodes["threshold"] = tree.threshold[is_split]
    nodes["feature"] = tree.feature[is_split]
    nodes["left"] = new_indices[tree.children_left[is_split]]
    nodes["right"] = new_indices[tree.children_right[is_split]]
    nodes["missing_goes_left"] = tree.missing_go_to_left[is_split]
    return Tree(nodes, tree.value[~is_split, 0])
