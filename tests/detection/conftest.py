import pytest

from data.scenes import scenes
from detection.course_frames import write_upper_body


@pytest.fixture(scope="session")
def scene_splits():
    return scenes(count=8)


@pytest.fixture
def course_directory(tmp_path):
    return write_upper_body(tmp_path / "course", count=4)
