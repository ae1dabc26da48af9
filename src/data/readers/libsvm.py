"""LIBSVM files: one sample per line, as `label index:value ...`."""

import io
import re
from pathlib import Path

from scipy import sparse

from data.readers.arrays import ARRAY_SUFFIXES, to_float_matrix
from data.readers.base import ReadOptions
from data.readers.content import get_content_name, open_binary, read_utf8
from data.schema import Schema
from data.splits import DataError, Split

_SUFFIXES = {".libsvm", ".svm", ".svmlight"}
_OTHER_SUFFIXES = {".csv", ".tsv", *ARRAY_SUFFIXES}
_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[-+.\deE]+([ \t]+qid:\d+)?[ \t]+\d+:[-+.\deE]+(\s|$)")
_DETECTION_BYTES = 1 << 16
_DETECTION_LINE_COUNT = 12


def is_libsvm(path: Path) -> bool:
    """Recognize a LIBSVM file by its suffixes, or else by its first lines."""
    suffixes = set(Path(get_content_name(path)).suffixes)
    if suffixes & _SUFFIXES:
        return True
    if suffixes & _OTHER_SUFFIXES:
        return False
    with open_binary(path) as stream:
        lines = stream.read(_DETECTION_BYTES).splitlines()
    return any(map(_LINE.match, lines[:_DETECTION_LINE_COUNT]))


def read_libsvm(path: Path, options: ReadOptions) -> Split:
    """Read sparse samples with index i in column i, whatever the file's index base."""
    from sklearn.datasets import load_svmlight_file

    content = read_utf8(path, options.file)
    if b"\r" in content:
        content = b"\n".join(content.splitlines())
    stream = io.BytesIO(content)
    try:
        X, y, query_ids = load_svmlight_file(stream, zero_based=True, query_id=True)
    except (ValueError, OverflowError) as error:
        line_number = content.count(b"\n", 0, stream.tell() - 1) + 1
        cause = f"is not a label followed by index:value pairs in ascending order ({error})"
        raise DataError(f"{path}, line {line_number}: {cause}") from error
    if 0 < len(query_ids) < len(y):
        raise DataError(f"{path}: only {len(query_ids)} of {len(y)} samples have a qid")
    groups = query_ids if len(query_ids) else None
    return Split(to_float_matrix(path, "the data", X), y, groups=groups)


def infer_first_index(X: sparse.csr_matrix) -> int:
    """Return the index base of a training file: 1 if index 0 never occurs, else 0."""
    return int(X.shape[1] > 1 and X.indices.all())


def apply_index_base(
    schema: Schema, path: Path, X: sparse.csr_matrix, feature_count: int
) -> sparse.csr_matrix:
    """Shift the columns of a LIBSVM file to those of training, and pad them to `feature_count`."""
    if _resolve_first_index(schema, path, X, feature_count):
        X = X[:, 1:]
    if X.shape[1] < feature_count or (X.shape[1] > feature_count and schema.matrix.is_sparse):
        X.resize((X.shape[0], feature_count))  # unseen features have no weight
    return X


def _resolve_first_index(
    schema: Schema, path: Path, X: sparse.csr_matrix, feature_count: int
) -> int:
    """Return the index base that was given, stored or evident. Never guess it."""
    has_zero = not X.indices.all()
    last_index = X.shape[1] - 1
    zero_based = schema.file_options.zero_based
    if zero_based is False and has_zero:
        raise DataError(f"{path}: has the index 0, but dataset.zero_based=false")
    if zero_based is not None:
        return int(not zero_based)
    evident_index = None
    if has_zero and last_index < feature_count:
        evident_index = 0
    elif not has_zero and last_index == feature_count:
        evident_index = 1
    first_index = schema.matrix.first_index
    if first_index is None:
        if evident_index is None and not has_zero and last_index < feature_count:
            raise DataError(
                f"{path}: has neither index 0 nor index {feature_count}, so its indices may start "
                "at 0 or at 1; set dataset.zero_based=true or false, or write 0:0 or "
                f"{feature_count}:0 in one line"
            )
        return int(not has_zero)
    if evident_index not in (None, first_index):
        raise DataError(
            f"{path}: its indices seem to start at {evident_index}, but those of the training file "
            f"at {first_index}; write both alike, or set dataset.zero_based=true or false"
        )
    return first_index
