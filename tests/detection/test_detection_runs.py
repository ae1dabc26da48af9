"""The detector and image classification through `trainer.run`."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat

import trainer
from data.upper_body import upper_body
from detection.annotated_images import make_striped_images, write_coco, write_images, write_voc
from detection.course_frames import write_upper_body
from trainer.evaluation.tasks.detection import Detection, match_detections

pytestmark = pytest.mark.slow

PLOT_NAMES = {"precision_recall", "curves", "objective", "template", "annotations", "patches"}
PLOT_NAMES |= {"detections", "hardest_negatives"}


@pytest.fixture(scope="module", autouse=True)
def working_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("detection")
    course = write_upper_body(directory / "course")
    patches = {f"{n}.jpg": np.full((64, 64), n, np.uint8) for n in (1, 2, 10)}
    write_images(course / "testRegs", patches)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        yield directory


@pytest.fixture(scope="module")
def assignment_result(working_directory):
    return trainer.run(["experiment=upper_body", "data_dir=course", "submission_id=012345679"])


def read_rects(path):
    rects = loadmat(path)["rects"]
    assert rects.shape[0] == 1 and all(cell.shape[0] == 5 for cell in rects[0])
    return [cell.T - [1, 1, 0, 0, 0] for cell in rects[0]]


def test_upper_body_logs_every_round_and_draws_all_plots(assignment_result):
    logged = {"objective", "val_ap", "val_ap_handout", "negatives_kept", "negatives_added"}
    assert [row["step"] for row in assignment_result.history] == list(range(11))
    assert all(logged <= row.keys() for row in assignment_result.history)
    assert {path.stem for path in assignment_result.folder.glob("*.png")} >= PLOT_NAMES


def test_upper_body_result_files_come_from_the_best_round(assignment_result):
    splits = upper_body("course")
    directory = assignment_result.folder
    assert assignment_result.predictions == "012345679.mat"
    rects = read_rects(directory / "012345679.mat")
    np.testing.assert_allclose(
        np.vstack(rects), np.vstack(assignment_result.model.predict(splits.test.X))
    )
    scores = Detection().score(
        match_detections(read_rects(directory / "val_rects.mat"), splits.val.y)
    )
    assert scores == pytest.approx(
        {name: assignment_result.metrics[f"val_{name}"] for name in scores}
    )

    coco = json.loads((directory / "012345679.json").read_text())
    left, top, right, bottom, score = rects[-1][-1]
    assert len(coco) == sum(map(len, rects))
    assert (coco[-1]["image_id"], coco[-1]["file_name"]) == (6, "0006.jpg")
    expected = [left, top, right - left, bottom - top, score]
    assert [*coco[-1]["bbox"], coco[-1]["score"]] == pytest.approx(expected, abs=0.01)


def test_upper_body_scores_test_regions(assignment_result):
    header, *rows = csv.reader(
        (assignment_result.folder / "region_scores.csv").read_text().splitlines()
    )
    assert header == ["file", "score"]
    assert [name for name, _ in rows] == [f"testRegs/{n}.jpg" for n in (1, 2, 10)]
    bias = assignment_result.model.estimator.intercept_  # the score of a blank patch
    assert [float(score) for _, score in rows] == pytest.approx([bias] * 3, abs=1e-3)


def test_predict_reproduces_detections_and_scores_annotated_frames(
    assignment_result, working_directory
):
    predict = ["command=predict", f"run={assignment_result.folder}"]
    shutil.copytree("course/testIms", "new_images")
    prediction = trainer.run([*predict, "input=new_images"])
    assert (
        prediction.output.read_bytes() == (assignment_result.folder / "012345679.mat").read_bytes()
    )
    scored = trainer.run([*predict, "input=course/valIms", "output=val.json"])
    assert scored.metrics["ap"] == assignment_result.metrics["val_ap"]
    assert (working_directory / "val.json").read_text() == (
        assignment_result.folder / "val_rects.json"
    ).read_text()

    Image.new("L", (2, 2)).save("dot.png")
    assert read_rects(trainer.run([*predict, "input=dot.png"]).output)[0].shape == (0, 5)


def test_upper_body_best_with_folds_and_refit_passes_verify():
    arguments = [
        "experiment=upper_body_best",
        "data_dir=course",
        "iters=1",
        "folds=2",
        "refit=true",
    ]
    result = trainer.run(arguments)
    assert result.predictions == "rects.mat" and result.refitted and result.score > 0.7
    assert trainer.run(["command=verify", f"run={result.folder}"]).same


@pytest.mark.parametrize("optimizer", ["qp", "dual_cd", "sgd"])
def test_scenes_train_with_every_optimizer(optimizer):
    arguments = [f"optimizer={optimizer}", "count=6", "iters=1", "negatives=40", "pictures=false"]
    result = trainer.run(["model=detector", *arguments])
    assert len(result.history) == 2 and result.score > 0.7
    assert "synthetic" in " ".join(result.notes)


def test_images_in_coco_and_voc_train_the_same_detector(working_directory, scene_splits):
    names = [f"{number}.png" for number in range(8)]
    labeled_boxes = [[("dog", *box) for box in np.rint(y).tolist()] for y in scene_splits.train.y]
    results = []
    for write in (write_coco, write_voc):
        directory = write_images(
            working_directory / write.__name__, dict(zip(names, scene_splits.train.X, strict=True))
        )
        write(directory, dict(zip(names, labeled_boxes, strict=True)))
        arguments = ["dataset=images", f"data_dir={directory}", "iters=1", "pictures=false"]
        results.append(trainer.run(["model=detector", *arguments]))
    coco_history, voc_history = ([row | {"fit_time": 0} for row in run.history] for run in results)
    assert coco_history == voc_history and results[0].score > 0.7

    prediction = trainer.run(["command=predict", f"run={results[0].folder}", "input=write_coco"])
    first = json.loads(prediction.output.read_text())[0]
    assert (first["image_id"], first["category_id"], first["file_name"]) == (100, 9, "0.png")
    assert prediction.metrics["ap"] > 0.9


def test_upper_body_reports_the_classifier_before_mining(assignment_result):
    rects = read_rects(assignment_result.folder / "val_rects_before_mining.mat")
    scores = Detection().score(match_detections(rects, upper_body("course").val.y))
    first_step = assignment_result.history[0]
    assert scores == pytest.approx({name: first_step[f"val_{name}"] for name in scores})


def test_image_folder_trains_on_hog_and_predicts(working_directory):
    write_images(working_directory / "stripes", make_striped_images(count=10))
    arguments = ["dataset=image_folder", "data_dir=stripes", "preprocess=hog", "image_size=16"]
    result = trainer.run(["model=svm", *arguments, "pictures=false"])
    assert result.metrics["val_accuracy"] == 1

    write_images(working_directory / "new", make_striped_images(count=1, seed=1))
    prediction = trainer.run(["command=predict", f"run={result.folder}", "input=new"])
    assert prediction.metrics["accuracy"] == 1
    assert prediction.output.read_text().splitlines() == [
        "file,label",
        "horizontal/0.png,horizontal",
        "vertical/0.png,vertical",
    ]
