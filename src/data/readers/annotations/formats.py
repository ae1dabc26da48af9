"""The registry of annotation formats."""

from contextlib import suppress
from pkgutil import resolve_name

from data.readers.annotations.base import Annotations, AnnotationSource
from data.splits import DataError

# In order of precedence. A reader maps an `AnnotationSource` to `Annotations`, or to None if the
# source has no file in its format.
READERS = {
    "coco": "data.readers.annotations.coco:read_coco",
    "voc": "data.readers.annotations.voc:read_voc",
    "yolo": "data.readers.annotations.yolo:read_yolo",
    "dlib": "data.readers.annotations.dlib:read_dlib",
}
# The files that are offered to the readers, and that may be named instead of a directory.
ANNOTATION_SUFFIXES = {".json", ".xml"}


def read_annotations(source: AnnotationSource, format_name: str | None) -> Annotations | None:
    """Read `source` in the format `format_name`, or in the first format that it contains."""
    if format_name is not None:
        if format_name not in READERS:
            raise DataError(
                f"dataset.annotation_format must be one of {', '.join(READERS)}, "
                f"not {format_name!r}"
            )
        return resolve_name(READERS[format_name])(source)
    names = list(READERS)
    for index, name in enumerate(names):
        annotations = resolve_name(READERS[name])(source)
        if annotations is not None:
            annotations.notes += _describe_unused_formats(source, name, names[index + 1 :])
            return annotations
    return None


def _describe_unused_formats(source: AnnotationSource, used: str, others: list[str]) -> list[str]:
    notes = []
    for name in others:
        with suppress(DataError):  # an invalid file that is not used must not stop the run
            if resolve_name(READERS[name])(source) is not None:
                notes.append(
                    f"Read the {used} annotations, not the {name} annotations; "
                    "dataset.annotation_format selects the format."
                )
    return notes
