"""PASCAL VOC XML: one file for each image, with 1-based inclusive corners."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from data.readers.annotations.base import (
    ONE_BASED_OFFSET,
    AnnotatedImage,
    Annotations,
    AnnotationSource,
    BoxKind,
    LabeledBox,
    parse_image_size,
    require_one_image,
)
from data.splits import DataError

CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(source: AnnotationSource) -> Annotations | None:
    """Read the XML files whose root is <annotation>."""
    images: dict[Path, AnnotatedImage] = {}
    for path in source.list_files(".xml"):
        root = source.parse_xml(path)
        if root.tag != "annotation":
            continue
        image_path = _find_image(source, path, root.findtext("filename", path.stem).strip())
        if image_path in images:
            raise DataError(f"{path}: is a second annotation of {image_path}")
        size = parse_image_size(root.findtext("size/width", ""), root.findtext("size/height", ""))
        boxes = [
            _parse_object(element, f"{path}: object {number}")
            for number, element in enumerate(root.findall("object"), 1)
        ]
        images[image_path] = AnnotatedImage(image_path, len(images) + 1, path, size, boxes)
    return Annotations(list(images.values())) if images else None


def _find_image(source: AnnotationSource, path: Path, file_name: str) -> Path:
    """Return the image with the stem of `path`, or else the one that `file_name` names."""
    matches = source.find_images_by_stem(path)
    if len(matches) != 1:
        matches = source.find_images_by_name(file_name) or matches
    return require_one_image(matches, file_name, path)


def _parse_object(element: Element, location: str) -> LabeledBox:
    try:
        corners = np.array([element.findtext(f"bndbox/{tag}", "") for tag in CORNER_TAGS], float)
    except ValueError as error:
        raise DataError(f"{location} needs numbers for {', '.join(CORNER_TAGS)}") from error
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    kind = BoxKind.DIFFICULT if is_difficult else BoxKind.OBJECT
    label = element.findtext("name", "object").strip()
    return LabeledBox(label, (corners - ONE_BASED_OFFSET).tolist(), kind)
