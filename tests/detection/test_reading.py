"""Image files, annotation formats and the assignment's files."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from data.detections import write_coco as write_coco_results
from data.images import COCO_SCHEMA, images, read_images
from data.readers.image_list import read_image
from data.splits import DataError
from data.upper_body import upper_body
from detection.annotated_images import (
    replace_in_file,
    write_coco,
    write_dlib,
    write_images,
    write_voc,
    write_yolo,
)
from detection.course_frames import write_annotations

GRAY = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
BOXES = {
    "2.png": [("cat", 2, 3, 12, 13), ("dog", -4, 5, 9, 25)],
    "10.png": [("cat", 0, 0, 30, 20)],
    "empty.png": [],
}
SIZE = (30, 20)
WRITERS = [write_coco, write_voc, write_yolo, write_dlib]


@pytest.fixture
def directory(tmp_path):
    return write_images(tmp_path / "set", dict.fromkeys(BOXES, GRAY))


def get_boxes_by_name(split):
    return {name: boxes.round(9).tolist() for name, boxes in zip(split.ids, split.y, strict=True)}


def save_with_orientation(path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(GRAY).save(path, exif=exif)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("gray.png", Image.fromarray(GRAY)),
        ("rgba.png", Image.fromarray(GRAY).convert("RGBA")),
        ("palette.png", Image.fromarray(GRAY).convert("P")),
        ("cmyk.tif", Image.fromarray(GRAY).convert("CMYK")),
        ("deep.png", Image.fromarray(GRAY.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray(GRAY.astype(np.uint16) * 257)),
    ],
)
def test_read_image_converts_every_pixel_mode(tmp_path, name, image):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert pixels.dtype == np.uint8 and (np.atleast_3d(pixels) == GRAY[..., None]).all()


def test_read_image_composites_on_white(tmp_path):
    Image.new("RGBA", (1, 1), (9, 9, 9, 0)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").tolist() == [[[255, 255, 255]]]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_read_images_rotates_boxes_with_the_exif_orientation(tmp_path, orientation, suffix):
    path = tmp_path / f"a{suffix}"
    save_with_orientation(path, orientation)
    write_coco(tmp_path, {path.name: [("cat", 2, 3, 12, 9)]}, size=(30, 20))
    split = read_images(COCO_SCHEMA, tmp_path)
    left, top, right, bottom = split.y[0][0].astype(int)
    with path.open("rb") as file, Image.open(file) as image:
        np.testing.assert_array_equal(split.X[0], ImageOps.exif_transpose(image))
    assert sorted(split.X[0][top:bottom, left:right].flat) == sorted(GRAY[3:9, 2:12].flat)


@pytest.mark.parametrize("size", [(20, 30), (0, 0)])
def test_read_images_keeps_boxes_of_the_upright_image(tmp_path, size):
    save_with_orientation(tmp_path / "a.jpg", 6)
    write_voc(tmp_path, {"a.jpg": [("cat", 2, 3, 12, 29)]}, size)
    split = read_images(COCO_SCHEMA, tmp_path)
    assert split.X[0].shape == (30, 20) and get_boxes_by_name(split) == {"a.jpg": [[2, 3, 12, 29]]}


@pytest.mark.parametrize("write", WRITERS)
def test_annotation_formats_give_the_same_boxes_and_skip_other_files(directory, write):
    write(directory, BOXES, SIZE)
    (directory / "__MACOSX").mkdir()
    for unrelated_name in ("._2.png", "._2.xml", "__MACOSX/2.png", "Thumbs.db", "notes.txt"):
        (directory / unrelated_name).write_bytes(b"\0junk")
    (directory / "settings.json").write_text("{}")
    expected = {name: [list(box[1:]) for box in boxes] for name, boxes in BOXES.items()}
    assert get_boxes_by_name(read_images(COCO_SCHEMA, directory)) == expected
    assert get_boxes_by_name(read_images(replace(COCO_SCHEMA, category_name="dog"), directory))[
        "2.png"
    ] == [[-4, 5, 9, 25]]


def test_images_reads_voc_and_coco_directory_layouts(tmp_path):
    pixels = dict.fromkeys(BOXES, GRAY)
    write_images(tmp_path / "voc" / "JPEGImages", pixels)
    write_voc(tmp_path / "voc" / "Annotations", BOXES)
    write_images(tmp_path / "coco" / "train2017", pixels)
    write_coco(tmp_path / "coco" / "annotations", BOXES)
    for location in ("voc", "coco", "coco/annotations/boxes.json"):
        splits = images(tmp_path, train=location)
        assert sorted(map(len, splits.train.concatenate(splits.val).y)) == [0, 1, 2]
        assert any(map(len, splits.train.y)) and any(map(len, splits.val.y))


def test_images_notes_merged_labels_and_omitted_images(directory):
    write_coco(directory, {name: BOXES[name] for name in ("2.png", "10.png")})
    notes = " ".join(images(directory).notes)
    assert (
        "Merged cat, dog into one class with id 7" in notes
        and "1 of 3 images, such as empty.png" in notes
    )
    assert "for validation" in images(directory).carving_note
    assert images(directory, label="cat").schema.category_id == 7


def test_read_images_lists_unannotated_images_in_natural_order(directory):
    split = read_images(COCO_SCHEMA, directory)
    assert split.y is None and split.ids.tolist() == ["2.png", "10.png", "empty.png"]


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("images", {"file_name": "gone.png"}, "the image gone.png is not in the directory"),
        ("images", {"id": 101}, "image 2: the id 101 is used twice"),
        ("images", {"width": 60, "height": 40}, "2.png: is annotated as 60×40 .* has 30×20"),
        ("annotations", {"image_id": 5}, "annotation 1: no image has the id 5"),
        ("annotations", {"bbox": [1, 2, 3]}, "annotation 1: is not in the COCO format"),
        ("annotations", {"bbox": [1, 2, np.nan, 4]}, "2.png: box 1 has a non-finite coordinate"),
        ("images", {"width": 32, "height": 20}, "2.png: is annotated as 32×20"),
        ("annotations", {"bbox": [31, 2, 5, 4]}, "2.png: box 1 is entirely outside"),
    ],
)
def test_images_rejects_invalid_coco(directory, section, change, message):
    path = write_coco(directory, BOXES)
    content = json.loads(path.read_text())
    content[section][0] |= change
    path.write_text(json.dumps(content))
    with pytest.raises(DataError, match=f"boxes.json: {message}"):
        images(directory)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("</annotation>", "", "is not valid XML"), ("<xmin>3", "<xmin>x", "object 1 needs numbers")],
)
def test_images_rejects_invalid_voc(directory, old, new, message):
    write_voc(directory, BOXES)
    replace_in_file(directory / "2.xml", old, new)
    with pytest.raises(DataError, match=f"2.xml: {message}"):
        images(directory)


def test_images_rejects_missing_or_ambiguous_annotations(directory):
    with pytest.raises(DataError, match="contains no COCO, PASCAL VOC, YOLO or dlib"):
        images(directory)
    path = write_coco(directory, BOXES)
    with pytest.raises(DataError, match="no box has label='cow'; the labels are cat, dog"):
        images(directory, label="cow")
    shutil.copy(path, directory / "more.json")
    with pytest.raises(DataError, match=r"contains both boxes\.json and more\.json"):
        images(directory)


def test_upper_body_skips_unrelated_files(course_directory):
    before = upper_body(course_directory)
    for unrelated_name in ("._0001.jpg", "0001 copy.jpg", "0000.png", ".DS_Store"):
        shutil.copy(
            course_directory / "trainIms" / "0002.jpg",
            course_directory / "trainIms" / unrelated_name,
        )
    assert upper_body(course_directory).content_hash == before.content_hash


def test_upper_body_boxes_are_one_based_and_inclusive(course_directory):
    write_annotations(course_directory / "valAnno.mat", [[[0, 10, 250, 240]], [], [], []])
    assert [boxes.tolist() for boxes in upper_body(course_directory).val.y] == [
        [[0, 10, 250, 240]],
        [],
        [],
        [],
    ]


@pytest.mark.parametrize("kept_fraction", [0, 0.5])
def test_upper_body_rejects_corrupt_frames(course_directory, kept_fraction):
    path = course_directory / "testIms" / "0003.jpg"
    content = path.read_bytes()
    path.write_bytes(content[: int(kept_fraction * len(content))])
    with pytest.raises(DataError, match=r"0003\.jpg: cannot be read as an image"):
        upper_body(course_directory)


@pytest.mark.parametrize(
    ("missing", "message"),
    [
        ("valIms/0004.jpg", r"valAnno\.mat: annotates 4 images, but .*valIms contains 3"),
        ("valIms/0002.jpg", r"expected 0002\.jpg, but found 0003\.jpg"),
        ("trainAnno.mat", r"trainAnno\.mat: no such file"),
    ],
)
def test_upper_body_names_missing_files(course_directory, missing, message):
    (course_directory / missing).unlink()
    with pytest.raises(DataError, match=message):
        upper_body(course_directory)


def test_upper_body_rejects_a_path_as_submission_id(course_directory):
    with pytest.raises(DataError, match="submission_id must be"):
        upper_body(course_directory, "../mine")


def test_read_images_marks_crowd_and_difficult_boxes(directory):
    path = write_coco(directory, BOXES)
    replace_in_file(path, '"category_id": 9', '"category_id": 9, "iscrowd": 1')
    boxes = get_boxes_by_name(read_images(COCO_SCHEMA, directory))
    assert boxes["2.png"] == [[2, 3, 12, 13, 0], [-4, 5, 9, 25, 2]]
    assert boxes["10.png"] == [[0, 0, 30, 20]]
    assert "Boxes marked crowd, which AP and mining ignore: 1." in " ".join(images(directory).notes)

    path.unlink()
    write_dlib(directory, BOXES)
    replace_in_file(directory / "boxes.xml", "<box ", "<box ignore='1' ")
    expected = [[2, 3, 12, 13, 1], [-4, 5, 9, 25, 0]]
    assert get_boxes_by_name(read_images(COCO_SCHEMA, directory))["2.png"] == expected

    write_voc(directory, BOXES)
    replace_in_file(directory / "2.xml", "cat</name>", "cat</name><difficult>1</difficult>")
    replace_in_file(directory / "2.xml", "dog</name>", "dog</name><difficult>0</difficult>")
    (directory / "boxes.xml").unlink()
    assert get_boxes_by_name(read_images(COCO_SCHEMA, directory))["2.png"] == expected


def test_images_does_not_count_ignored_regions_as_objects(directory):
    write_voc(directory, BOXES)
    replace_in_file(directory / "10.xml", "</name>", "</name><difficult>1</difficult>")
    with pytest.raises(DataError, match="two images with boxes"):
        images(directory)


@pytest.mark.parametrize("write", WRITERS)
def test_images_omits_and_counts_boxes_without_area(directory, write):
    write(directory, BOXES | {"empty.png": [("cat", 4, 5, 9, 5)]}, SIZE)
    splits = images(directory)
    assert get_boxes_by_name(splits.train.concatenate(splits.val))["empty.png"] == []
    assert "no area: 1, the first in empty.png" in " ".join(splits.notes)


@pytest.mark.parametrize("size", [(29, 19), (31, 20)])
def test_images_accepts_a_size_that_is_one_pixel_off(directory, size):
    write_voc(directory, BOXES, size)
    splits = images(directory)
    assert get_boxes_by_name(splits.train.concatenate(splits.val))["10.png"] == [[0, 0, 30, 20]]
    assert "one pixel off: 2" in " ".join(splits.notes)


def test_coco_results_keep_the_ids_of_the_input_file(directory, tmp_path):
    def get_result_ids(schema):
        split = read_images(schema, directory)
        write_coco_results(schema, tmp_path / "out.json", split, np.ones((len(split), 1, 5)))
        results = json.loads((tmp_path / "out.json").read_text())
        return {row["file_name"]: (row["image_id"], row["category_id"]) for row in results}

    write_coco(directory, BOXES)
    schema = images(directory, label="cat").schema
    write_coco(directory, {"10.png": BOXES["10.png"]}, category_ids={"cat": 0})
    assert get_result_ids(schema) == {"10.png": (100, 0), "2.png": (101, 0), "empty.png": (102, 0)}


def test_images_reads_the_roboflow_coco_layout(tmp_path):
    boxes = {"2.png": BOXES["10.png"], "10.png": BOXES["10.png"]}
    for name in ("train", "valid", "test"):
        path = write_coco(write_images(tmp_path / name, dict.fromkeys(boxes, GRAY)), boxes)
        replace_in_file(path, '"dog"', '"cat"')  # a supercategory with the name of the class
    splits = images(tmp_path)
    assert [len(split) for split in (splits.train, splits.val, splits.test)] == [2, 2, 2]
    assert not splits.val_is_carved and splits.schema.category_id == 7
    with pytest.raises(DataError, match=r"both test.boxes\.json and train.boxes\.json"):
        images(tmp_path, train=".")


@pytest.mark.parametrize("template", ["{kind}/{split}", "{split}/{kind}"])
@pytest.mark.parametrize("names", ["[cat, no]", "{0: cat, 1: no}"])
def test_images_reads_yolo_layouts(tmp_path, template, names):
    for split in ("train", "val"):
        image_directory = tmp_path / template.format(kind="images", split=split)
        write_images(image_directory, dict.fromkeys(BOXES, GRAY))
        label_directory = tmp_path / template.format(kind="labels", split=split)
        write_yolo(label_directory, BOXES, SIZE)
        (label_directory / "classes.txt").unlink()
    (tmp_path / "data.yaml").write_text(f"names: {names}")
    splits = images(tmp_path, label="no")
    assert list(map(len, splits.train.y)) == list(map(len, splits.val.y)) == [1, 0, 0]
    assert splits.schema.category_id == 1
    assert "background: 1 of 3" in " ".join(splits.notes)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.1 0.1 0.5 0.1 0.5 0.5", "expected 5 numbers"),
        ("0 15 10 8 8", "coordinates must be fractions"),
        ("0.5 0.5 0.5 0.2 0.2", "the class must be an integer"),
    ],
)
def test_images_rejects_invalid_yolo(directory, line, message):
    write_yolo(directory, BOXES, SIZE)
    (directory / "empty.txt").write_text(f"\n{line}")
    with pytest.raises(DataError, match=f"empty.txt: line 2: {message}"):
        images(directory)


def test_read_images_does_not_take_captions_for_yolo_labels(directory):
    (directory / "2.txt").write_text("2 cats on a sofa")
    assert read_images(COCO_SCHEMA, directory).y is None


def test_images_rejects_invalid_dlib(directory):
    write_dlib(directory, BOXES)
    replace_in_file(directory / "boxes.xml", "left='2'", "")
    with pytest.raises(DataError, match=r"boxes\.xml: image 1, box 1 needs numbers"):
        images(directory, train="boxes.xml")


def test_images_annotation_format_selects_among_formats(directory):
    write_yolo(directory, BOXES, SIZE)
    write_dlib(directory, {name: BOXES[name] for name in ("2.png", "10.png")})
    assert "Read the yolo annotations, not the dlib" in " ".join(images(directory).notes)
    splits = images(directory, annotation_format="dlib")
    assert len(splits.train) + len(splits.val) == 2
    with pytest.raises(DataError, match="annotation_format must be one of coco, voc, yolo, dlib"):
        images(directory, annotation_format="csv")


@pytest.mark.parametrize("write", WRITERS)
def test_images_rejects_annotation_files_over_the_size_limit(directory, write):
    write(directory, BOXES, SIZE)
    with pytest.raises(DataError, match=r"more than dataset\.max_annotation_mb=1e-05"):
        images(directory, max_annotation_mb=1e-5)


def test_images_rejects_xml_entity_expansion(directory):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    document = f'<!DOCTYPE annotation [<!ENTITY e0 "text">{entities}]><annotation>&e9;</annotation>'
    (directory / "2.xml").write_text(document)
    with pytest.raises(DataError, match=r"2\.xml: is not valid XML"):
        images(directory)
