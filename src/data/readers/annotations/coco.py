"""COCO JSON: one file for a split, with boxes as left, top, width and height."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data.readers.annotations.base import (
    AnnotatedImage,
    Annotations,
    AnnotationSource,
    BoxKind,
    LabeledBox,
)
from data.splits import DataError

JsonObject = dict[str, Any]


def read_coco(source: AnnotationSource) -> Annotations | None:
    """Read the JSON file that has an "images" key."""
    documents = {}
    for path in source.list_files(".json"):
        content = source.read_bytes(path)
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{path}: is not valid JSON ({error})") from error
        if isinstance(document, dict) and "images" in document:
            documents[path] = document
            source.check_single_file(list(documents))
    if not documents:
        return None
    path, document = documents.popitem()
    with _locate_errors(path, "top level"):
        return _parse_document(document, path, source)


def _parse_document(document: JsonObject, path: Path, source: AnnotationSource) -> Annotations:
    with _locate_errors(path, "categories"):
        labels = {
            category["id"]: str(category.get("name") or category["id"]).strip()
            for category in document.get("categories") or []
        }
    category_ids = {label: category_id for category_id, label in labels.items()}

    images: dict[int | str, AnnotatedImage] = {}
    for number, record in enumerate(document["images"], 1):
        with _locate_errors(path, f"image {number}"):
            image_id = record["id"]
            if image_id in images:
                raise DataError(f"{path}: image {number}: the id {image_id} is used twice")
            size = tuple(float(record.get(side) or 0) for side in ("width", "height"))
            image_path = source.resolve_image(record["file_name"], path)
            images[image_id] = AnnotatedImage(image_path, image_id, path, size)

    for number, record in enumerate(document.get("annotations", []), 1):
        with _locate_errors(path, f"annotation {number}"):
            image_id = record["image_id"]
            if image_id not in images:
                raise DataError(f"{path}: annotation {number}: no image has the id {image_id}")
            category_id = record.get("category_id", 1)
            label = labels.get(category_id, str(category_id))
            # Roboflow adds a supercategory that can have the same name: keep the id that is used.
            category_ids[label] = category_id
            left, top, width, height = map(float, record["bbox"])
            kind = BoxKind.CROWD if int(record.get("iscrowd") or 0) else BoxKind.OBJECT
            box = LabeledBox(label, (left, top, left + width, top + height), kind)
            images[image_id].boxes.append(box)
    return Annotations(list(images.values()), category_ids)


@contextmanager
def _locate_errors(path: Path, location: str) -> Iterator[None]:
    """Convert the errors of a malformed record to a `DataError` that names it."""
    try:
        yield
    except DataError:
        raise
    except KeyError as error:
        raise DataError(f"{path}: {location}: has no key {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise DataError(f"{path}: {location}: is not in the COCO format ({error})") from error
