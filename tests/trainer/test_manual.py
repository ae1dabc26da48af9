"""Run the manual's sh and python blocks, each page in an empty directory, and check links."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from processes import PROJECT, TIMEOUT_SECONDS

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]


def list_code_blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(list_code_blocks, PAGES)), ids=lambda page: page.name)
def test_manual_code_blocks_succeed(page, tmp_path, small_course, empty_store):
    shutil.copy(empty_store, tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for language, code in list_code_blocks(page):
        code = code.replace("~/course", str(small_course)).replace("~/trainer", str(PROJECT))
        completed = subprocess.run(
            ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code],
            cwd=tmp_path,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            timeout=2 * TIMEOUT_SECONDS,
            check=False,
        )
        assert completed.returncode == 0, f"{code}\n{completed.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_exist(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text()):
        assert (page.parent / target).exists(), target
