"""Hard links, through which several directories hold one copy of a file."""

import secrets
import shutil
from collections.abc import Iterable
from pathlib import Path


def link_files(source_directory: Path, names: Iterable[str], target_directory: Path) -> None:
    """Hard-link the entries `names` into `target_directory`, or copy them where that fails."""
    target_directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        source = source_directory / name
        target = target_directory / name
        if source.is_dir():
            link_files(source, [path.name for path in source.iterdir()], target)
            continue
        try:
            target.hardlink_to(source)
        except FileExistsError:
            _replace_file(source, target)
        except OSError:  # another file system, or one without hard links
            shutil.copyfile(source, target)


def _replace_file(source: Path, target: Path) -> None:
    """Replace `target` atomically, without writing to an inode that other paths share."""
    if target.samefile(source):
        return
    staging_directory = target.parent / f".link-{secrets.token_hex(4)}"
    try:
        link_files(source.parent, [source.name], staging_directory)
        (staging_directory / source.name).replace(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
