"""report.html, its plots, and the files beside it."""

import re

import numpy as np
import pytest

import trainer
from processes import read_rows
from trainer.artifacts.manifest import SweepManifest
from trainer.reports import plotting
from trainer.reports.answers import Answer
from trainer.reports.plots.catalog import make_run_plots, make_sweep_plots
from trainer.selection.leaderboard import build_leaderboards
from trainer.utils.errors import TrainerError

MARKUP = "<script>alert(1)</script>"


def draw_sweep_plots(winner):
    """Return the axes of each plot of a sweep, by name."""
    manifest = SweepManifest.read(winner.folder)
    (leaderboard,) = build_leaderboards(manifest.read_results(), manifest.keys)
    with plotting.use_style():
        return {plot.name: plot.figure.axes[0] for plot in make_sweep_plots(manifest, leaderboard)}


def get_lines(axes):
    return {line.get_label(): line for line in axes.lines}


def list_runs(winner, key, value):
    runs = SweepManifest.read(winner.folder).read_results()
    return [run for run in runs if run.config.get_value(key) == value]


def get_series(run, name):
    return np.array([row[name] for row in run.history])


def read_page(result):
    return (result.folder / "report.html").read_text(encoding="utf-8")


def test_finish_plots_keeps_long_labels_inside_the_figure():
    with plotting.use_style():
        figure, axes = plotting.make_panel("W" * 200, "x", "y")
        for suffix in "abc":
            axes.plot([0, 1], [100_000_000, 900_000_000], label=f"{'n' * 60}{suffix}{'n' * 60}")
        plotting.add_legend(axes)
        list(plotting.finish_plots([plotting.Plot("name", "caption", figure)], "job " * 100))
        figure.canvas.draw()
    legend_texts = figure.legends[0].get_texts()
    assert len({text.get_text() for text in legend_texts}) == 3
    for text in (*figure.texts, *legend_texts, axes.xaxis.label, axes.yaxis.label):
        assert all(figure.bbox.contains(x, y) for x, y in text.get_window_extent().corners())


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"title": "a"}, "item must be a mapping with keys among question"),
        ({"question": 3.1}, "item.question must be text, not 3.1"),
        ({"plots": "curves"}, "item.plots must be a list"),
        ({"columns": {"a": 1}}, "must be text"),
    ],
)
def test_answer_rejects_invalid_config(node, message):
    with pytest.raises(TrainerError, match=message):
        Answer.from_config(node, "item")


@pytest.mark.slow
def test_sweep_report_starts_with_the_result_and_is_self_contained(working_directory):
    winner = trainer.run(["model=kernel_perceptron", "p=1,2,3", "iters=1,5"])
    page = read_page(winner)
    headline = page[: page.index("<h2>")]
    for expected in ("wins on digits", f"{winner.score:.4f}", "95% interval", "kplabel.csv"):
        assert expected in headline
    assert winner.command in headline
    assert page.index("<h2>Leaderboard") < page.index("<img")
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    plot_names = {path.stem for path in winner.folder.glob("*.png")}
    assert {"score_by_p", "score_by_iters", "score_heat_map", "curves_val_accuracy"} <= plot_names
    assert {"curves.png", "confusion.png", "mistakes.png"} <= set(winner.pictures)
    assert trainer.run(winner.command.split()[3:]).metrics == winner.metrics

    (winner.folder / "report.html").unlink()
    trainer.run(["command=report", f"run={winner.folder}"])
    assert read_page(winner) == page


@pytest.mark.slow
def test_large_sweep_plots_only_its_winner_until_requested(working_directory):
    winner = trainer.run(["model=scripted", "level=range(0.3,0.95,0.05)"])
    assert {path.parent for path in winner.folder.glob("*/*.png")} == {winner.job_directory}
    last_job = winner.folder / read_rows(winner.folder / "leaderboard.csv")[-1]["job"]
    trainer.run(["command=report", f"run={last_job}"])
    assert (last_job / "confusion.png").is_file()


@pytest.mark.slow
def test_report_escapes_user_text(working_directory):
    labels = [MARKUP, r"$\frac{$", "=1+1"]
    rows = [f"{index % 3 + index / 100},{labels[index % 3]}\n" for index in range(30)]
    (working_directory / "odd.csv").write_text("".join(["x,label\n", *rows]))
    arguments = ["dataset=table", "dataset.train=odd.csv", f"report.title='{MARKUP}'"]
    result = trainer.run(["model=naive_bayes", *arguments])
    page = read_page(result)
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "'=1+1" in read_rows(result.folder / "confusion.csv")[0]


@pytest.mark.slow
def test_report_names_the_selected_lambda_despite_invalid_answers(working_directory, capsys):
    result = trainer.run(["model=ridge", "dataset=diabetes", "report.answers=[a]"])
    best_row = min(result.history, key=lambda row: row["loocv"])
    assert f"at λ = {best_row['lam']:g}</p>" in read_page(result)
    assert "answers.pdf was not written: report.answers.0" in capsys.readouterr().err
    with plotting.use_style():
        subtitles = {plot.figure.texts[1].get_text() for plot in make_run_plots(result)}
    assert subtitles == {"ridge on diabetes"}


@pytest.mark.slow
def test_solver_plots_compare_seeds_with_the_optimum_of_their_own_problem(working_directory):
    arguments = ["model=multiclass_svm", "optimizer=sgd,dual_cd", "C=0.1,1", "seed=0,1"]
    winner = trainer.run([*arguments, "iters=20", "preprocess=l2", "pictures=false"])
    plots = draw_sweep_plots(winner)
    runs = list_runs(winner, "C", 0.1)
    optimum = min(get_series(run, "objective").min() for run in runs)
    sgd_runs = [run for run in runs if run.config.get_value("optimizer") == "sgd"]
    objectives = np.mean([get_series(run, "objective") for run in sgd_runs], axis=0)
    seconds = np.mean([get_series(run, "fit_time") for run in sgd_runs], axis=0)

    axes = plots["objective_by_step_multiclass_svm-C-0.1"]
    assert get_lines(axes)[f"optimum {optimum:.6g}"].get_ydata()[0] == optimum
    assert len(axes.collections) == 2  # a band for each solver
    axes = plots["suboptimality_by_time_multiclass_svm-C-0.1"]
    line = get_lines(axes)["multiclass_svm sgd C=0.1"]
    np.testing.assert_allclose(line.get_xydata(), np.column_stack([seconds, objectives - optimum]))


@pytest.mark.slow
def test_solver_plots_measure_a_dual_objective_from_its_maximum(working_directory):
    winner = trainer.run(["model=svm", "tol=0.5,0.001", "preprocess=l2", "pictures=false"])
    (precise,) = list_runs(winner, "tol", 0.001)
    (coarse,) = list_runs(winner, "tol", 0.5)
    line = get_lines(draw_sweep_plots(winner)["suboptimality_by_step"])["svm tol=0.5"]
    expected = get_series(precise, "objective").max() - get_series(coarse, "objective")
    assert expected.min() > 0
    np.testing.assert_allclose(line.get_ydata(), expected)


@pytest.mark.slow
def test_learning_curve_plots_scores_against_sample_counts(working_directory):
    winner = trainer.run(["model=naive_bayes", "train_size=0.5,60,1.0", "pictures=false"])
    line = get_lines(draw_sweep_plots(winner)["learning_curve"])["naive_bayes"]
    scores = [list_runs(winner, "train_size", size)[0].score for size in (60, 0.5, 1.0)]
    assert list(line.get_xdata()) == [60, 300, 600]
    assert list(line.get_ydata()) == scores


@pytest.mark.slow
def test_compared_curves_separate_pairwise_classifiers_from_iterations(working_directory):
    arguments = ["model=svm,logistic_regression", "C=0.01,0.1", "dataset=digits10", "preprocess=l2"]
    plots = draw_sweep_plots(trainer.run([*arguments, "pictures=false"]))
    assert plots["curves_val_accuracy"].get_xlabel() == "iteration"
    assert plots["curves_val_accuracy_pairwise"].get_xlabel() == "pairwise classifier"


@pytest.mark.slow
def test_ensemble_report_has_weights_and_best_score_by_time(working_directory):
    arguments = ["model=naive_bayes,logistic_regression", "ensemble=true", "pictures=false"]
    winner = trainer.run([*arguments, "preprocess=l2"])
    assert {"ensemble_weights.png", "roc.png", "calibration.png"} <= winner.pictures.keys()
    assert "The best of 2 jobs and their ensemble" in read_page(winner)
    best_scores = get_lines(draw_sweep_plots(winner)["score_by_time"])["best so far"].get_ydata()
    assert list(best_scores) == sorted(best_scores)
    assert best_scores[-1] == winner.score
