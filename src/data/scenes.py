"""Synthetic scenes of drawn figures on clutter, so that the detector runs without a download."""

import numpy as np
from PIL import Image, ImageDraw

from data.images import COCO_SCHEMA, VAL_FILE
from data.readers.image_list import ImageEntry, ImageList
from data.splits import DataError, Split, Splits

WIDTH = 320
HEIGHT = 240
MAX_SCENE_COUNT = 2000
MAX_FIGURE_COUNT = 3
MIN_FIGURE_SIZE = 56
MAX_FIGURE_SIZE = 150
CLUTTER_SHAPE_COUNT = 40
DISTRACTOR_COUNT = 4  # figures that lack one of `FIGURE_PARTS`
FIGURE_PARTS = ("shoulders", "head")
NOISE_STD = 6


def scenes(count: int = 40, scene_seed: int = 0) -> Splits:
    """Generate `count` scenes for each of the three splits."""
    if not isinstance(count, int) or not 2 <= count <= MAX_SCENE_COUNT:
        raise DataError(
            f"dataset.count must be an integer from 2 to {MAX_SCENE_COUNT}, not {count}"
        )
    generators = np.random.default_rng(scene_seed).spawn(3)
    train, val, test = (_generate_split(count, rng) for rng in generators)
    return Splits(
        "detection",
        train,
        val,
        test,
        COCO_SCHEMA,
        notes=("The scenes are synthetic: their scores do not predict those on photographs.",),
        extras={VAL_FILE: val},
    )


def _generate_split(count: int, rng: np.random.Generator) -> Split:
    image_ids = range(1, count + 1)
    pairs = [_generate_scene(image_id % (MAX_FIGURE_COUNT + 1), rng) for image_id in image_ids]
    pixels, boxes = zip(*pairs, strict=True)
    names = np.array([f"scene_{image_id:04d}" for image_id in image_ids])
    return Split(ImageList(map(ImageEntry, pixels, image_ids)), list(boxes), names)


def _generate_scene(figure_count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the RGB pixels of one scene and the boxes of its figures."""
    image = Image.new("RGB", (WIDTH, HEIGHT), _sample_color(rng))
    draw = ImageDraw.Draw(image)
    draw_functions = (draw.ellipse, draw.rectangle, draw.line)
    for index in rng.integers(len(draw_functions), size=CLUTTER_SHAPE_COUNT):
        corner = rng.uniform(-30, (WIDTH, HEIGHT))
        bounds = [*corner, *(corner + rng.uniform(10, 80, 2))]
        draw_functions[index](bounds, fill=_sample_color(rng), width=3)
    for _ in range(DISTRACTOR_COUNT):
        corner = rng.uniform(-20, (WIDTH - 40, HEIGHT - 40))
        size = rng.uniform(MIN_FIGURE_SIZE, 120)
        _draw_figure(draw, corner, size, rng, omitted_part=rng.choice(FIGURE_PARTS))

    boxes = []
    for column in range(figure_count):  # one figure per column, so that none is occluded
        column_width = WIDTH / figure_count
        size = rng.uniform(MIN_FIGURE_SIZE, min(column_width, MAX_FIGURE_SIZE))
        left = column * column_width + rng.uniform(0, column_width - size)
        top = rng.uniform(0, HEIGHT - size)
        _draw_figure(draw, np.array([left, top]), size, rng)
        boxes.append((left, top, left + size, top + size))
    pixels = np.asarray(image) + NOISE_STD * rng.standard_normal((HEIGHT, WIDTH, 1), np.float32)
    return pixels.clip(0, 255).astype(np.uint8), np.array(boxes).reshape(-1, 4)


def _draw_figure(
    draw: ImageDraw.ImageDraw,
    corner: np.ndarray,
    size: float,
    rng: np.random.Generator,
    omitted_part: str | None = None,
) -> None:
    """Draw shoulders and an off-center head with two eyes, in a square of side `size`."""

    def scale_box(*fractions: float) -> list[float]:
        return (np.tile(corner, 2) + size * np.array(fractions)).tolist()

    offset = rng.uniform(-0.06, 0.06)
    radius = rng.uniform(0.17, 0.23)
    if omitted_part != "shoulders":
        draw.pieslice(scale_box(0.05, 0.6, 0.95, 1.4), 180, 360, fill=_sample_color(rng))
    if omitted_part != "head":
        head = scale_box(0.5 + offset - radius, 0.08, 0.5 + offset + radius, 0.64)
        draw.ellipse(head, fill=_sample_color(rng))
        for eye_left in (0.39 + offset, 0.55 + offset):
            draw.ellipse(scale_box(eye_left, 0.3, eye_left + 0.06, 0.35), fill="black")


def _sample_color(rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(rng.integers(30, 230, 3).tolist())
