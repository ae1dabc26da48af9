"""Decision trees as plain arrays, and the compiled loop that sums their outputs."""

from dataclasses import dataclass

import numpy as np

from models._numeric.jit import jit
from models._numeric.rows import densify
from models._numeric.threads import map_chunks
from models.base import Array, Matrix

CATEGORY_CODE_COUNT = 64  # the bits of `left_categories`
# A child is the index of a later node, or the bitwise complement of the index of a leaf.
NODE_DTYPE = np.dtype(
    [
        ("threshold", np.float64),  # values up to it go left; -inf in a categorical split
        ("left_categories", np.uint64),  # a bit for each code that goes left; 0 in a numeric split
        ("feature", np.int32),
        ("left", np.int32),
        ("right", np.int32),
        ("missing_goes_left", np.int32),
    ]
)
_BLOCK_ROWS = 512
_MAX_BLOCK_CELLS = 1 << 22  # of a sparse block once it is dense
_WORK_PER_TRAVERSAL = 100


@dataclass(frozen=True)
class Tree:
    """One tree, whose root is node 0, or leaf 0 if it has no nodes."""

    nodes: Array
    leaf_values: Array  # leaves × outputs of the tree
    first_output: int = 0  # the output of the forest that column 0 of `leaf_values` is added to


@dataclass(frozen=True)
class Forest:
    """Trees that share their arrays of nodes and leaves."""

    nodes: Array
    leaf_values: Array
    roots: Array  # for each tree, its root (encoded like a child) and its `first_output`
    feature_count: int
    output_count: int

    def __len__(self) -> int:
        return len(self.roots)

    def sum_outputs(self, X: Matrix, first_tree: int = 0) -> Array:
        """Return samples × outputs: the sum over the trees from `first_tree` on."""
        if X.shape[1] != self.feature_count:
            raise ValueError(f"X has {X.shape[1]} features, expected {self.feature_count}")
        roots = self.roots[first_tree:]
        sums = np.zeros((X.shape[0], self.output_count))

        def fill_sums(start: int, stop: int) -> None:
            samples = np.ascontiguousarray(densify(X[start:stop]), np.float64)
            _add_leaf_values(samples, self.nodes, self.leaf_values, roots, sums[start:stop])

        block_rows = max(1, min(_BLOCK_ROWS, _MAX_BLOCK_CELLS // self.feature_count))
        work = _WORK_PER_TRAVERSAL * len(sums) * len(roots)
        map_chunks(fill_sums, len(sums), work=work, size=block_rows)
        return sums

    def validate(self) -> None:
        """Raise `ValueError` unless every traversal ends and stays within the arrays."""
        layout = [(array.dtype, array.ndim) for array in (self.nodes, self.leaf_values, self.roots)]
        if layout != [(NODE_DTYPE, 1), (np.float32, 2), (np.int32, 2)]:
            raise ValueError("an array has a wrong dtype or number of dimensions")
        roots, first_outputs = self.roots.T
        leaf_count, width = self.leaf_values.shape
        node_indices = np.arange(len(self.nodes))
        ranges = [
            ("feature", self.nodes["feature"], 0, self.feature_count),
            ("output", first_outputs, 0, self.output_count - width + 1),
            ("root", roots, -leaf_count, len(self.nodes)),
        ]
        for children in (self.nodes["left"], self.nodes["right"]):
            lowest = np.where(children < 0, -leaf_count, node_indices + 1)
            ranges.append(("child", children, lowest, len(self.nodes)))
        for name, indices, start, stop in ranges:
            if not np.all((start <= indices) & (indices < stop)):
                raise ValueError(f"a {name} index is out of range")


class ForestBuilder:
    """Collects trees. The forests that it returns share memory, so a snapshot costs nothing."""

    def __init__(self, feature_count: int, output_count: int) -> None:
        self.feature_count = feature_count
        self.output_count = output_count
        self._nodes = _AppendOnlyArray()
        self._leaf_values = _AppendOnlyArray()
        self._roots = _AppendOnlyArray()

    def add_trees(self, trees: list[Tree]) -> Forest:
        """Append `trees`, and return the forest of all trees so far."""
        node_offsets = np.cumsum([self._nodes.size, *(len(tree.nodes) for tree in trees)])
        leaf_counts = [len(tree.leaf_values) for tree in trees]
        leaf_offsets = np.cumsum([self._leaf_values.size, *leaf_counts])[:-1]
        node_counts = np.diff(node_offsets)
        node_offsets = node_offsets[:-1]

        nodes = np.concatenate([tree.nodes for tree in trees])
        node_shifts = np.repeat(node_offsets, node_counts)
        leaf_shifts = np.repeat(leaf_offsets, node_counts)
        for side in ("left", "right"):
            nodes[side] += np.where(nodes[side] < 0, -leaf_shifts, node_shifts)
        roots = np.where(node_counts > 0, node_offsets, ~leaf_offsets)
        first_outputs = [tree.first_output for tree in trees]
        leaf_values = np.concatenate([tree.leaf_values for tree in trees], dtype=np.float32)
        return Forest(
            self._nodes.extend(nodes),
            self._leaf_values.extend(leaf_values),
            self._roots.extend(np.column_stack([roots, first_outputs]).astype(np.int32)),
            self.feature_count,
            self.output_count,
        )


class _AppendOnlyArray:
    def __init__(self) -> None:
        self.size = 0
        self._buffer: Array | None = None

    def extend(self, rows: Array) -> Array:
        """Append `rows`, and return a view of all rows, which later calls do not change."""
        size = self.size + len(rows)
        if self._buffer is None or size > len(self._buffer):
            buffer = np.empty((2 * size, *rows.shape[1:]), rows.dtype)
            if self._buffer is not None:
                buffer[: self.size] = self._buffer[: self.size]
            self._buffer = buffer
        self._buffer[self.size : size] = rows
        self.size = size
        return self._buffer[:size]


@jit
def _add_leaf_values(X: Array, nodes: Array, leaf_values: Array, roots: Array, sums: Array) -> None:
    """Move all rows down one level at a time, which needs no unpredictable branch."""
    positions = np.empty(len(X), np.int32)
    active_rows = np.empty(len(X), np.uint32)
    for tree in range(len(roots)):
        root = roots[tree, 0]
        for i in range(len(X)):
            positions[i] = root
            active_rows[i] = i
        active_count = len(X) if root >= 0 else 0
        while active_count:
            remaining_count = 0
            for i in range(active_count):
                row = active_rows[i]
                node = nodes[np.uint32(positions[row])]
                value = X[row, np.uint32(node.feature)]
                code = np.uint64(np.int64(value if abs(value) < CATEGORY_CODE_COUNT else 0.0) & 63)
                goes_left = np.int32(node.left_categories >> code) | (value <= node.threshold)
                goes_left |= node.missing_goes_left & np.isnan(value)
                child = node.right + (goes_left & 1) * (np.int64(node.left) - node.right)
                positions[row] = child
                active_rows[np.uint32(remaining_count)] = row
                remaining_count += child >= 0
            active_count = remaining_count
        first_output = np.uint32(roots[tree, 1])
        for i in range(len(X)):
            leaf = np.uint32(~positions[i])
            for j in range(leaf_values.shape[1]):
                sums[i, first_output + j] += leaf_values[leaf, j]
