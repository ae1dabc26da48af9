"""dlib's imglab XML: one file for a split, with boxes as left, top, width and height."""

from xml.etree.ElementTree import Element

from data.readers.annotations.base import (
    AnnotatedImage,
    Annotations,
    AnnotationSource,
    BoxKind,
    LabeledBox,
    parse_image_size,
)
from data.splits import DataError

BOX_ATTRIBUTES = ("left", "top", "width", "height")


def read_dlib(source: AnnotationSource) -> Annotations | None:
    """Read the XML file whose root is <dataset>."""
    roots = {}
    for path in source.list_files(".xml"):
        root = source.parse_xml(path)
        if root.tag == "dataset":
            roots[path] = root
            source.check_single_file(list(roots))
    if not roots:
        return None
    path, root = roots.popitem()
    images = []
    for image_number, element in enumerate(root.findall("images/image"), 1):
        location = f"{path}: image {image_number}"
        if "file" not in element.attrib:
            raise DataError(f"{location} has no file attribute")
        image_path = source.resolve_image(element.attrib["file"], path)
        size = parse_image_size(element.get("width", ""), element.get("height", ""))
        boxes = [
            _parse_box(box, f"{location}, box {box_number}")
            for box_number, box in enumerate(element.findall("box"), 1)
        ]
        images.append(AnnotatedImage(image_path, image_number, path, size, boxes))
    return Annotations(images)


def _parse_box(element: Element, location: str) -> LabeledBox:
    try:
        left, top, width, height = (float(element.get(name, "")) for name in BOX_ATTRIBUTES)
    except ValueError as error:
        raise DataError(f"{location} needs numbers for {', '.join(BOX_ATTRIBUTES)}") from error
    kind = BoxKind.DIFFICULT if element.get("ignore") == "1" else BoxKind.OBJECT
    label = element.findtext("label", "").strip() or "object"
    return LabeledBox(label, (left, top, left + width, top + height), kind)
