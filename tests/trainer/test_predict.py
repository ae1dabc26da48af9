"""command=predict."""

import shutil

import numpy as np
import pytest

import trainer
from plant_table import write_plants
from processes import run_trainer

pytestmark = pytest.mark.slow


def test_predict_scores_moved_sweep_in_new_process(working_directory, plant_overrides, tmp_path):
    best = trainer.run(["model=svm", "C=0.001,1", *plant_overrides])
    expected = (best.folder / best.predictions).read_text()
    shutil.move(best.folder, tmp_path / "kept")
    write_plants(tmp_path / "new.csv", 0)
    process = run_trainer(tmp_path, "command=predict", "run=kept", "input=new.csv")
    assert (tmp_path / "new_predictions.csv").read_text() == expected
    predicted_labels = [line.split(",")[-1] for line in expected.split()[1:]]
    true_labels = [line.split(",")[-1] for line in (tmp_path / "new.csv").read_text().split()[1:]]
    assert f"accuracy {np.mean(np.equal(predicted_labels, true_labels)):.4f}" in process.stdout
    assert (
        "exists"
        in run_trainer(tmp_path, "command=predict", "run=kept", "input=new.csv", status=1).stderr
    )


def test_predict_warns_of_uninformative_columns(working_directory, plant_overrides, capsys):
    predict = ["command=predict", f"run={trainer.run(plant_overrides).folder}", "output=again.csv"]
    trainer.run([*predict, "input=test.csv"])
    assert "WARNING" not in capsys.readouterr().out
    (working_directory / "mars.csv").write_text("id,height,leaves,soil\n1,,3,dust\n2,,9,rock\n")
    trainer.run([*predict, "input=mars.csv"])
    assert "the model knows in: height, soil." in capsys.readouterr().out


def test_predict_takes_file_options_for_its_input(working_directory, plant_overrides):
    result = trainer.run(plant_overrides)
    text = (working_directory / "test.csv").read_text().replace(",", "\t")
    (working_directory / "wide.txt").write_text(text, encoding="utf-16")
    arguments = ["command=predict", f"run={result.folder}", "input=wide.txt", "output=wide.csv"]
    with pytest.raises(ValueError, match=r"dataset\.encoding"):
        trainer.run(arguments)
    output = trainer.run([*arguments, "dataset.encoding=utf-16", "dataset.delimiter=tab"]).output
    assert output.read_bytes() == (result.folder / result.predictions).read_bytes()
