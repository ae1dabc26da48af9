import itertools

import numpy as np
import pytest
from PIL import Image

from models.detection.features import Features
from models.detection.hog import compute_hog
from models.detection.palette import CHANNEL_NORM, compute_palette_channels, fit_palette
from models.detection.pyramid import Pyramid, Scanner
from models.detection.resampling import Mipmap
from models.detection.windows import Search, build_window_grid


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def compute_reference_hog(planes, cell):
    """Compute HOG from its definition, one pixel at a time."""
    _, height, width = planes.shape
    rows = (height + cell // 2) // cell
    columns = (width + cell // 2) // cell
    signed = np.zeros((18, rows, columns))
    for y, x in itertools.product(range(1, height - 1), range(1, width - 1)):
        gx = planes[:, y, x + 1] - planes[:, y, x - 1]
        gy = planes[:, y + 1, x] - planes[:, y - 1, x]
        gx, gy = max(zip(gx, gy, strict=True), key=lambda g: np.hypot(*g))
        direction = round(np.degrees(np.arctan2(gy, gx)) / 20) % 18
        y_weights = 1 - abs((y + 0.5) / cell - 0.5 - np.arange(rows))
        x_weights = 1 - abs((x + 0.5) / cell - 0.5 - np.arange(columns))
        signed[direction] += np.hypot(gx, gy) * np.outer(y_weights.clip(0), x_weights.clip(0))
    unsigned = signed[:9] + signed[9:]
    energy = np.pad(np.square(unsigned).sum(axis=0), 1, mode="edge")
    blocks = energy[:-1, :-1] + energy[:-1, 1:] + energy[1:, :-1] + energy[1:, 1:]
    block_energies = [blocks[:-1, :-1], blocks[:-1, 1:], blocks[1:, :-1], blocks[1:, 1:]]
    capped = np.minimum(
        np.vstack([signed, unsigned]) / np.sqrt(np.add(block_energies, 1e-4))[:, None], 0.2
    )
    return np.vstack([capped.sum(axis=0) / 2, capped[:, 18:].sum(axis=1) / np.sqrt(18)])


@pytest.mark.parametrize("name", ["patch", "odd"])
def test_hog_matches_vlfeat(reference_data, name):
    stored = np.load(reference_data / "reference" / "vlfeat_hog.npz")
    actual = compute_hog((stored[f"{name}_image"][None] / 255).astype(np.float32))
    np.testing.assert_allclose(actual.transpose(1, 2, 0), stored[f"{name}_hog"], atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "cell"),
    [((1, 24, 24), 8), ((1, 19, 37), 8), ((3, 20, 27), 6), ((1, 13, 9), 5), ((3, 4, 4), 8)],
)
def test_hog_matches_its_definition(shape, cell):
    planes = np.random.default_rng(1).random(shape, np.float32)
    np.testing.assert_allclose(
        compute_hog(planes, cell), compute_reference_hog(planes, cell), atol=1e-5
    )


@pytest.mark.parametrize(("sign", "direction"), [(1, 4), (-1, 13)])
def test_hog_bins_vertical_gradients_like_vlfeat(sign, direction):
    ramp = np.tile(np.linspace(0, 1, 16, dtype=np.float32)[::sign, None], (1, 1, 16))
    assert np.flatnonzero(compute_hog(ramp)[:18].any(axis=(1, 2))).tolist() == [direction]


@pytest.mark.parametrize(("height", "width"), [(64, 64), (30, 45), (90, 100), (26, 31)])
def test_mipmap_matches_pillow_inside_the_image(height, width):
    image = make_noise(80, 100)
    box = (10.5, 12.25, 70, 60)
    expected = Image.fromarray(image / np.float32(255)).resize((width, height), Image.BILINEAR, box)
    actual = Mipmap(image, use_color=False).resample_box(box, height, width)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)


def test_mipmap_downsamples_without_aliasing():
    stripes = np.tile(np.array([0, 255], np.uint8), (200, 100))
    small = Mipmap(stripes, use_color=False).resample_box((20, 20, 181, 181), 23, 23)
    np.testing.assert_allclose(small, 0.5, atol=1e-3)


@pytest.mark.parametrize("box", [(-5, -7, 25, 30), (-30, 2, -10, 8), (25, 25, 40, 31)])
def test_mipmap_repeats_edge_pixels(box):
    image = make_noise(12, 15, 3)
    left, top, right, bottom = box
    padded = np.pad(image, ((40, 40), (40, 40), (0, 0)), mode="edge")
    expected = padded[top + 40 : bottom + 40, left + 40 : right + 40] / 255
    actual = Mipmap(image, use_color=True).resample_box(box, bottom - top, right - left)
    np.testing.assert_allclose(actual.transpose(1, 2, 0), expected, atol=1e-6)


def test_mipmap_flip_commutes_with_resampling():
    image = Mipmap(make_noise(40, 64, 3), use_color=True)
    mirrored = image.flip_horizontally().resample_box((14, 0, 54, 40), 8, 8)
    np.testing.assert_allclose(
        mirrored, image.resample_box((10, 0, 50, 40), 8, 8)[..., ::-1], atol=1e-6
    )


def test_palette_assigns_each_color_to_one_channel():
    colors = np.eye(3, dtype=np.float32)
    palette = fit_palette(np.repeat(colors, 10, axis=1), color_count=8, seed=0)
    channels = compute_palette_channels(
        np.kron(colors[:, None], np.ones((2, 2), np.float32)), palette
    )
    assert channels.shape == (3, 1, 3)
    np.testing.assert_allclose(
        channels[:, 0].T @ channels[:, 0], CHANNEL_NORM**2 * colors, atol=1e-5
    )


SCANNERS = {
    "default": Scanner(Features(), Search(8, 8, 45, 100)),
    "skimage": Scanner(Features("skimage"), Search(5, 4, 50, 80)),
    "all_options": Scanner(
        Features(cell=6, colour=True, palette=np.eye(3, dtype=np.float32)),
        Search(3, 5, 40, 150, 1.5, padding=1, context=1, position=0.1),
    ),
}


@pytest.mark.parametrize("name", SCANNERS)
def test_pyramid_scores_match_explicit_window_vectors(name):
    pyramid = Pyramid(SCANNERS[name], make_noise(90, 130, 3))
    rows, columns = SCANNERS[name].template_shape
    windows = np.array(
        [
            cells[:, top : top + rows, left : left + columns].ravel()
            for cells in pyramid.levels
            for top, left in np.ndindex(cells.shape[1] - rows + 1, cells.shape[2] - columns + 1)
        ],
        float,
    )
    windows /= np.linalg.norm(windows, axis=1, keepdims=True)
    windows = np.hstack([windows, pyramid.grid.position_features])
    weights = np.random.default_rng(0).standard_normal(windows.shape[1], np.float32)
    np.testing.assert_allclose(
        pyramid.score_windows(weights, 0.5), windows @ weights + 0.5, atol=1e-4
    )
    np.testing.assert_allclose(
        list(map(pyramid.get_vector, range(len(windows)))), windows, atol=1e-6
    )


@pytest.mark.parametrize("name", SCANNERS)
def test_scanner_vector_is_nearest_to_the_same_pyramid_window(name, scene_splits):
    scanner = SCANNERS[name]
    image = scene_splits.train.X[0]
    pyramid = Pyramid(scanner, image)
    indices = np.random.default_rng(0).choice(len(pyramid.grid.boxes), 10)
    vectors = scanner.extract_vectors(
        scanner.features.make_mipmap(image), pyramid.grid.boxes[indices]
    )
    window_vectors = np.array(list(map(pyramid.get_vector, range(len(pyramid.grid.boxes)))))
    assert [np.square(window_vectors - v).sum(axis=1).argmin() for v in vectors] == indices.tolist()


def test_window_grid_has_the_scales_of_the_assignment():
    boxes = build_window_grid(Search(8, 8, 45, 310), 360, 640).boxes
    sides = np.unique((boxes[:, 2] - boxes[:, 0]).round(6))
    np.testing.assert_allclose(64 / sides[::-1], 64 / 310 * 1.2 ** np.arange(11))


def test_window_grid_rejects_too_many_cells():
    with pytest.raises(ValueError, match="raise min_size"):
        build_window_grid(Search(8, 8, 8, 8), 6000, 6000)
