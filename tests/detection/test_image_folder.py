"""Image classification: `dataset=image_folder` and `preprocess=hog`."""

import numpy as np
import pytest

from data.formats import read_samples, write_predictions
from data.image_folder import image_folder
from data.schema import Schema
from data.splits import DataError
from detection.annotated_images import make_striped_images, write_images
from models import HOGTransformer
from models.detection.hog import compute_hog

IMAGES = make_striped_images(count=5)


@pytest.fixture
def directory(tmp_path):
    return write_images(tmp_path / "stripes", IMAGES)


def test_image_folder_reads_pixels_and_stratifies_the_holdout(directory):
    splits = image_folder(directory, image_size=24)
    assert sorted(splits.val.y) == ["horizontal", "vertical"]
    assert len(splits.train) == 8 and splits.image_shape == (24, 24)
    for row, label, name in zip(splits.train.X, splits.train.y, splits.train.ids, strict=True):
        assert name.startswith(f"{label}/")
        np.testing.assert_allclose(row, IMAGES[name].ravel() / 255, atol=1e-6)


def test_image_folder_finds_split_directories(tmp_path):
    write_images(tmp_path / "train", IMAGES)
    write_images(tmp_path / "valid", make_striped_images(count=2, seed=1))
    write_images(tmp_path / "test", {"unknown/a.png": IMAGES["vertical/0.png"]})
    splits = image_folder(tmp_path)
    assert [len(split) for split in (splits.train, splits.val, splits.test)] == [10, 4, 1]
    assert splits.test.y is None and not splits.val_is_carved


@pytest.mark.parametrize("grayscale", [True, False])
def test_image_folder_schema_reads_new_images_like_training_images(directory, grayscale):
    write_images(directory, {"vertical/red.png": np.full((9, 50, 3), (255, 0, 0), np.uint8)})
    splits = image_folder(directory, val=".", image_size=6, grayscale=grayscale)
    schema = Schema.from_dict(splits.schema.to_dict())
    assert read_samples(schema, directory).content_hash == splits.train.content_hash
    red = read_samples(schema, directory / "vertical" / "red.png")
    expected = [0.299] * 36 if grayscale else [1, 0, 0] * 36
    np.testing.assert_allclose(red.X, [expected], atol=0.005)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"image_size": 1}, "dataset.image_size must be"),
        ({"grayscale": "no"}, "dataset.grayscale must be"),
        ({"val_fraction": 1.5}, "dataset.val_fraction must be"),
        ({"train": "vertical"}, r"0\.png: has no class"),
        ({"train": ".."}, "has only the subdirectory stripes"),
    ],
)
def test_image_folder_rejects_invalid_input(directory, parameters, message):
    with pytest.raises(DataError, match=message):
        image_folder(directory, **parameters)


@pytest.mark.filterwarnings("ignore:Wrote ' before")
@pytest.mark.parametrize(("verbatim", "expected"), [(False, "'=a"), (True, "=a")])
def test_image_folder_escapes_formulas_unless_verbatim(directory, tmp_path, verbatim, expected):
    splits = image_folder(directory, image_size=4, verbatim=verbatim)
    write_predictions(splits.schema, tmp_path / "out.csv", splits.val, ["=a", "=a"])
    assert (tmp_path / "out.csv").read_text().endswith(f".png,{expected}\n")


def test_image_folder_checks_the_memory_limit_before_decoding(tmp_path):
    (tmp_path / "a").mkdir()
    for index in range(1400):
        (tmp_path / "a" / f"{index}.png").touch()
    with pytest.raises(DataError, match=r"1,400 images need 4\.1 GB.*dataset\.image_size"):
        image_folder(tmp_path, image_size=512, grayscale=False)


@pytest.mark.parametrize("channel_count", [1, 3])
def test_hog_transformer_returns_the_unit_length_hog_of_each_row(channel_count):
    images = np.random.default_rng(0).integers(0, 256, (2, 64, 64, channel_count))
    actual = HOGTransformer().fit_transform(images.reshape(2, -1))
    planes = np.ascontiguousarray(images[1].transpose(2, 0, 1) / 255, np.float32)
    expected = compute_hog(planes, 8).ravel()
    assert actual.shape == (2, 1984)
    np.testing.assert_allclose(actual[1], expected / np.linalg.norm(expected), atol=1e-5)


@pytest.mark.parametrize(
    ("feature_count", "cell", "message"),
    [(10, None, "square"), (16, 5, "cell=5 exceeds"), (16, 0, "cell must be")],
)
def test_hog_transformer_rejects_invalid_input(feature_count, cell, message):
    with pytest.raises(ValueError, match=message):
        HOGTransformer(cell).fit(np.ones((2, feature_count)))
