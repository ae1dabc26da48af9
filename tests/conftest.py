import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture(scope="session")
def reference_data():
    """The directory of course data and reference values, which is not part of the project."""
    directory = os.environ.get("TRAINER_REFERENCE_DATA")
    if not directory:
        pytest.skip("TRAINER_REFERENCE_DATA does not name the directory of reference data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def pa2_dir(reference_data, tmp_path_factory):
    """The three OCR files, rebuilt from MNIST, and test_labels.txt."""
    directory = tmp_path_factory.mktemp("pa2")
    script = reference_data / "make_course_files.py"
    subprocess.run([sys.executable, script, "pa2", directory], check=True)
    return directory


@pytest.fixture(scope="session")
def small_course(tmp_path_factory):
    """A directory of small synthetic files in the formats of every assignment."""
    from course_files import write_pa2, write_q3_1, write_ucf101
    from detection.course_frames import write_upper_body

    directory = tmp_path_factory.mktemp("course")
    for write in (write_pa2, write_q3_1, write_ucf101, write_upper_body):
        write(directory)
    return directory
