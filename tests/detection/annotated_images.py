"""Writers of annotated data sets. Boxes are (label, left, top, right, bottom), by file name."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

CATEGORY_IDS = {"cat": 7, "dog": 9}
FIRST_IMAGE_ID = 100
VOC_OBJECT = (
    "<object><name>{}</name>"
    "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)
DLIB_BOX = "<box left='{1}' top='{2}' width='{3}' height='{4}'><label>{0}</label></box>"


def make_striped_images(count, seed=0):
    """Return `count` images of random stripes for each of two classes, by relative path."""
    rng = np.random.default_rng(seed)
    images = {}
    for index in range(count):
        stripes = np.tile(rng.integers(0, 256, 24, np.uint8), (24, 1))
        images[f"vertical/{index}.png"] = stripes
        images[f"horizontal/{index}.png"] = stripes.T
    return images


def write_images(directory, pixels_by_name):
    for name, pixels in pixels_by_name.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(directory / name)
    return directory


def write_coco(directory, boxes_by_name, size=(0, 0), category_ids=CATEGORY_IDS):
    document = {
        "categories": [{"id": value, "name": name} for name, value in category_ids.items()],
        "images": [
            {"id": image_id, "file_name": name, "width": size[0], "height": size[1]}
            for image_id, name in enumerate(boxes_by_name, FIRST_IMAGE_ID)
        ],
        "annotations": [
            {
                "image_id": image_id,
                "category_id": category_ids[label],
                "bbox": [left, top, right - left, bottom - top],
            }
            for image_id, boxes in enumerate(boxes_by_name.values(), FIRST_IMAGE_ID)
            for label, left, top, right, bottom in boxes
        ],
    }
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / "boxes.json"
    path.write_text(json.dumps(document))
    return path


def write_voc(directory, boxes_by_name, size=(0, 0)):
    directory.mkdir(parents=True, exist_ok=True)
    for name, boxes in boxes_by_name.items():
        objects = "".join(
            VOC_OBJECT.format(label, left + 1, top + 1, right, bottom)
            for label, left, top, right, bottom in boxes
        )
        (directory / Path(name).with_suffix(".xml")).write_text(
            f"<annotation><filename>{name}</filename>"
            f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{objects}</annotation>"
        )


def write_dlib(directory, boxes_by_name, size=(0, 0)):
    images = ""
    for name, boxes in boxes_by_name.items():
        elements = "".join(
            DLIB_BOX.format(label, left, top, right - left, bottom - top)
            for label, left, top, right, bottom in boxes
        )
        images += f"<image file='{name}' width='{size[0]}' height='{size[1]}'>{elements}</image>"
    (directory / "boxes.xml").write_text(f"<dataset><images>{images}</images></dataset>")


def write_yolo(directory, boxes_by_name, size):
    """Write a label file for each image that has boxes, and classes.txt."""
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "classes.txt").write_text("\n".join(CATEGORY_IDS))
    width, height = size
    for name, boxes in boxes_by_name.items():
        lines = [
            f"{list(CATEGORY_IDS).index(label)} {(left + right) / 2 / width} "
            f"{(top + bottom) / 2 / height} {(right - left) / width} {(bottom - top) / height}\n"
            for label, left, top, right, bottom in boxes
        ]
        if lines:
            (directory / Path(name).with_suffix(".txt")).write_text("".join(lines))


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
