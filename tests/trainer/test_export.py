"""command=export, and tables as LaTeX and Markdown."""

import pytest

import trainer
from trainer.reports.export import write_export
from trainer.reports.markup import (
    escape_latex,
    escape_markdown,
    format_latex_table,
    format_markdown_table,
)
from trainer.utils.errors import TrainerError

TABLE = [["job", "val_rmse"], ["a_b", "0.5000"], ["c", "1e+06"]]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#$%&_{}", r"\#\$\%\&\_\{\}"),
        (r"\input{a}", r"\textbackslash{}input\{a\}"),
        ("^~<>|", r"\textasciicircum{}\textasciitilde{}\textless{}\textgreater{}\textbar{}"),
        ("[1]*", "{[}1{]}{*}"),
        ("a--b\n\nc", "a-{}-b c"),
        ("λ ± 1", r"$\lambda$ $\pm$ 1"),
    ],
)
def test_escape_latex(text, expected):
    assert escape_latex(text) == expected


def test_escape_markdown():
    assert escape_markdown("a|b\n<i>*c*_[d](e)\\") == r"a\|b \<i\>\*c\*\_\[d\](e)\\"


def test_format_latex_table_right_aligns_numbers():
    assert format_latex_table(TABLE).splitlines()[1:] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"job & val\_rmse \\",
        r"\midrule",
        r"a\_b & 0.5000 \\",
        r"c & 1e+06 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_format_markdown_table_right_aligns_numbers():
    assert format_markdown_table(TABLE).splitlines() == [
        r"| job | val\_rmse |",
        "| --- | ---: |",
        r"| a\_b | 0.5000 |",
        "| c | 1e+06 |",
    ]


def test_write_export_replaces_its_own_files(tmp_path):
    write_export(tmp_path, {"a.tex": b"1", "b.tex": b"1"})
    write_export(tmp_path, {"a.tex": b"2"})
    write_export(tmp_path, {"b.tex": b"3"})
    assert (tmp_path / "a.tex").read_bytes() == b"2"
    assert (tmp_path / "b.tex").read_bytes() == b"3"


@pytest.mark.parametrize("name", ["exported.tex", "other.tex"])
def test_write_export_writes_nothing_if_a_file_is_the_users(tmp_path, name):
    write_export(tmp_path, {"exported.tex": b"old"})
    (tmp_path / name).write_bytes(b"edited")
    expected = read_files(tmp_path)
    with pytest.raises(TrainerError, match=f"{name} would be overwritten"):
        write_export(tmp_path, {"new.tex": b"new", "exported.tex": b"new", "other.tex": b"new"})
    assert read_files(tmp_path) == expected


@pytest.mark.slow
def test_export_writes_the_tables_and_plots_of_a_sweep_and_of_a_job(working_directory):
    winner = trainer.run(["model=kernel_perceptron", "p=1,2", "iters=3", "pictures=false"])
    expected_run_files = set(winner.folder.rglob("*"))
    exported = read_files(trainer.run(["command=export", f"run={winner.folder}", "output=paper/"]))
    expected_plots = {f"{path.stem}.pdf" for path in winner.folder.glob("*.png")}
    expected_plots |= {f"winner_{name}".replace(".png", ".pdf") for name in winner.pictures}
    assert {name for name in exported if name.endswith(".pdf")} == expected_plots
    assert exported["score_by_p.pdf"].startswith(b"%PDF")
    assert b"/Subtype /Image" not in exported["score_by_p.pdf"]
    assert b"/Type3" not in exported["score_by_p.pdf"]
    assert (
        rf"1 & kernel\_perceptron p=2 & {winner.score:.4f}" in exported["leaderboard.tex"].decode()
    )
    assert len(exported["leaderboard.md"].splitlines()) == 4
    assert set(winner.folder.rglob("*")) == expected_run_files

    arguments = ["command=export", f"run={winner.job_directory}"]
    exported = read_files(trainer.run([*arguments, "output=job"]))
    assert {"curves.pdf", "confusion.pdf", "leaderboard.tex"} <= exported.keys()
    with pytest.raises(TrainerError, match="needs output="):
        trainer.run(arguments)
    with pytest.raises(TrainerError, match="is not a directory"):
        trainer.run([*arguments, "output=job/curves.pdf"])
