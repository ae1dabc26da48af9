"""Image files as a lazy sequence of arrays."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash
from PIL import ExifTags, Image, ImageOps

from data.splits import DataError

MAX_PIXEL_COUNT = 64_000_000
IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
# The EXIF orientations that swap the axes, and whether each first flips the stored x and y.
TRANSPOSING_ORIENTATIONS = {5: (False, False), 6: (False, True), 7: (True, True), 8: (True, False)}
# Only the decoders that run no external program.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_HIDDEN_PREFIXES = (".", "__MACOSX")
# Where runs write their plots and results, which are never input.
_OUTPUT_DIRECTORIES = ("outputs", "mlruns")
_SPLITS_BY_DIRECTORY = {"train": "train", "valid": "val", "val": "val", "test": "test"}


@dataclass(frozen=True, eq=False)
class ImageEntry:
    """An image file or array, with the ids that its COCO results carry."""

    source: Path | np.ndarray
    image_id: int | str
    category_id: int | str | None = None  # None uses the id of the training set


class ImageGeometry(NamedTuple):
    """The width and height of the stored pixels, and their EXIF orientation."""

    stored_size: tuple[int, int]
    orientation: int

    @property
    def upright_size(self) -> tuple[int, int]:
        if self.orientation in TRANSPOSING_ORIENTATIONS:
            return self.stored_size[::-1]
        return self.stored_size


class ImageList(Sequence[np.ndarray]):
    """Upright uint8 images, (height, width) or (height, width, 3), decoded on each access."""

    def __init__(self, entries: Iterable[ImageEntry]) -> None:
        self.entries = tuple(entries)

    @classmethod
    def from_files(
        cls,
        paths: Sequence[Path],
        image_ids: Iterable[int | str] = (),
        category_id: int | str | None = None,
    ) -> Self:
        """Check now, not after training, that each file decodes. Ids default to 1, 2, ..."""
        for path in paths:
            with _open_image(path) as image:
                image.draft(None, (1, 1))  # reads a whole JPEG, but decodes it at 1/8 scale
                image.load()
        pairs = zip(paths, image_ids or range(1, len(paths) + 1), strict=True)
        return cls(ImageEntry(path, image_id, category_id) for path, image_id in pairs)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        source = self.entries[index].source
        return read_image(source) if isinstance(source, Path) else source

    def take(self, indices: Iterable[int]) -> "ImageList":
        return ImageList(self.entries[index] for index in indices)

    def concatenate(self, other: "ImageList") -> "ImageList":
        return ImageList(self.entries + other.entries)

    def content_hash(self) -> str:
        digest = xxhash.xxh3_64()
        for source in (entry.source for entry in self.entries):
            digest.update(source.read_bytes() if isinstance(source, Path) else source.tobytes())
        return digest.hexdigest()


def read_image(path: Path) -> np.ndarray:
    """Decode `path` to uint8, apply its EXIF orientation, and composite it on white."""
    with _open_image(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):  # 16 bits
            return np.rint(np.clip(np.asarray(image) / 257, 0, 255)).astype(np.uint8)
        if image.mode == "F":
            raise ValueError("floating-point pixels have no defined range")
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))
        return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def read_image_geometry(path: Path) -> ImageGeometry:
    """Read the size and orientation from the metadata of `path`."""
    with _open_image(path) as image:
        tags = image.getexif()
        size = image.size
        if image.format == "TIFF":  # Pillow reports the upright size for this format
            size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        return ImageGeometry(size, tags.get(ExifTags.Base.Orientation, 1))


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow before 13.1 memory-maps a transposed TIFF with the wrong size.
        with path.open("rb") as file, Image.open(file, formats=_PILLOW_FORMATS) as image:
            if image.width * image.height > MAX_PIXEL_COUNT:
                raise ValueError(
                    f"{image.width}×{image.height} is more than {MAX_PIXEL_COUNT:,} pixels"
                )
            yield image
    except Exception as error:  # a corrupt file can raise almost any exception type
        raise DataError(f"{path}: cannot be read as an image ({error})") from error


def list_input_files(
    directory: Path, suffixes: Collection[str], other_splits: Collection[Path] = ()
) -> list[Path]:
    """List files recursively in natural order (2 before 10).

    Hidden files, the output of runs, and `other_splits` nested in `directory` are omitted.
    """
    if not directory.is_dir():
        raise DataError(f"{directory}: no such directory")
    excluded = [directory / name for name in _OUTPUT_DIRECTORIES]
    excluded += [other for other in other_splits if directory in other.parents]
    paths = [
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(_HIDDEN_PREFIXES) for part in path.relative_to(directory).parts)
        and not any(map(path.is_relative_to, excluded))
        and not path.is_dir()
    ]
    return sorted(paths, key=lambda path: (re.sub(r"\d+", _pad_digits, str(path)), path))


def locate_splits(root: Path, **locations: str | None) -> dict[str, Path]:
    """Resolve the location of each split against `root`, omitting those that are None."""
    return {
        split_name: root / Path(str(location)).expanduser()
        for split_name, location in locations.items()
        if location is not None
    }


def find_split_directories(root: Path) -> dict[str, Path]:
    """Return the directories by split if `root` or its images/ has train/ and another split."""
    for parent in (root, root / "images"):
        directories = {
            split_name: parent / name
            for name, split_name in _SPLITS_BY_DIRECTORY.items()
            if (parent / name).is_dir() and list_input_files(parent / name, IMAGE_SUFFIXES)
        }
        if "train" in directories and len(directories) > 1:
            return directories
    return {}


def _pad_digits(match: re.Match[str]) -> str:
    return match[0].zfill(20)
