"""Every recipe on small generated files, and the assignments against their reference values."""

import json
from unittest import mock

import numpy as np
import pytest
import yaml

import trainer
from processes import PROJECT, read_rows
from trainer.artifacts.result import Result
from trainer.reports.document import Document

pytestmark = pytest.mark.slow

# The competition recipe reads other files, and has its own tests.
RECIPES = sorted(
    {path.stem for path in (PROJECT / "conf/experiment").glob("*.yaml")} - {"competition"}
)
EXPECTED_FILES = {
    "ocr": ["oplabel.csv", "aplabel.csv", "kplabel.csv", "score_by_p.png"],
    "ucf101": ["submission.csv"],
    "upper_body": ["rects.mat"],
    "upper_body_best": ["rects.mat"],
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe_writes_its_files_and_every_answer(
    working_directory, small_course, recipe, monkeypatch
):
    add_table = mock.create_autospec(Document.add_table, side_effect=Document.add_table)
    add_images = mock.create_autospec(Document.add_images, side_effect=Document.add_images)
    monkeypatch.setattr(Document, "add_table", add_table)
    monkeypatch.setattr(Document, "add_images", add_images)
    arguments = [f"experiment={recipe}", f"data_dir={small_course}", f"hydra.run.dir={recipe}"]
    result = trainer.run(arguments)
    assert result.folder == working_directory / recipe
    assert result.failures == result.warnings == []
    for name in ("report.html", "result.json", "answers.pdf", *EXPECTED_FILES.get(recipe, ())):
        assert (result.folder / name).is_file()
    if (result.folder / "figures.csv").exists():
        rows = read_rows(result.folder / "figures.csv")
        assert all(any(row[column] for row in rows) for column in rows[0])

    recipe_config = yaml.safe_load((PROJECT / f"conf/experiment/{recipe}.yaml").read_bytes())
    answers = recipe_config["report"]["answers"]
    assert add_table.call_count == sum("columns" in answer for answer in answers)
    for call in add_table.call_args_list:
        for heading, *cells in zip(*call.args[1], strict=True):
            assert any(cells) or heading == "First perfect step"
    for answer, call in zip(answers, add_images.call_args_list, strict=True):
        assert len(call.args[1]) >= len(answer.get("plots", []) + answer.get("job_plots", []))


@pytest.mark.parametrize(
    ("recipe", "dataset"),
    [("ocr", "digits"), ("svm_qp", "pa2"), ("ucf101", "q3_1"), ("ridge_loocv", "digits")],
)
def test_recipe_accepts_another_dataset(working_directory, small_course, recipe, dataset):
    arguments = [f"experiment={recipe}", f"dataset={dataset}", f"data_dir={small_course}"]
    result = trainer.run([*arguments, "pictures=false"])
    assert result.failures == [] and result.name.endswith(f"on {dataset}") and result.score > 0.7


@pytest.fixture
def expected(reference_data):
    return json.loads((reference_data / "reference/expected.json").read_text())


def read_jobs(winner):
    return [Result.read(path.parent) for path in winner.folder.glob("*/result.json")]


def test_ocr_recipe_matches_reference(working_directory, pa2_dir, expected):
    winner = trainer.run(["experiment=ocr", f"data_dir={pa2_dir}", "pictures=false"])
    row_counts = expected["pa2"].pop("rows")
    y_true = np.loadtxt(pa2_dir / "test_labels.txt")
    actual = {}
    for job in read_jobs(winner):
        y_pred = np.loadtxt(job.folder / job.predictions)
        actual[job.config.format_label(["p"])] = {
            **{
                f"{split}_correct": [
                    round(row[f"{split}_accuracy"] * row_counts[split]) for row in job.history
                ]
                for split in ("train", "val")
            },
            "best_step": job.best_step,
            "test_predicted_positive": np.sum(y_pred == 1),
            "test_correct": np.sum(y_pred == y_true),
        }
    assert actual == expected["pa2"]
    for name, job in {"oplabel.csv": "perceptron", "kplabel.csv": "kernel_perceptron p=3"}.items():
        assert np.sum(np.loadtxt(winner.folder / name) == y_true) == actual[job]["test_correct"]


def test_svm_qp_recipe_matches_reference(working_directory, reference_data, expected):
    winner = trainer.run(["experiment=svm_qp", f"data_dir={reference_data}/q3_1"])
    rows = read_rows(winner.folder / "figures.csv")
    assert [row["job"] for row in rows] == ["svm C=0.1", "svm C=10"]
    for row in rows:
        reference = expected["q3_1"][row["job"]]
        assert float(row["Objective"]) == pytest.approx(reference["objective"], rel=1e-4)
        assert abs(int(row["Support vectors"]) - reference["support_vectors"]) <= 2
        assert round(float(row["Val accuracy"]) * 367) == reference["val_correct"]
