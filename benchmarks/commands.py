"""Whole commands, from the start of Python to its exit, in a directory that already has a store."""

from functools import partial
from pathlib import Path

from benchmarks import inputs
from benchmarks.harness import Case, Comparison, TimedFunction
from benchmarks.workspace import Workspace

PLAIN_SCRIPT = str(Path(__file__).with_name("plain_script.py"))


def make_command(*arguments: str) -> TimedFunction:
    """Return a function that runs Python with `arguments` and returns each kplabel.csv written."""
    workspace = Workspace()

    def run_command() -> set[bytes]:
        return {path.read_bytes() for path in workspace.run_hydra(*arguments).rglob("kplabel.csv")}

    return run_command


def prepare_kernel_perceptron(*arguments: str) -> Comparison:
    """Return trainer's command and the plain script, both with `arguments`."""
    overrides = (*arguments, f"data_dir={inputs.generate_course_files('pa2')}")
    trainer_command = make_command(
        "-m", "trainer", *overrides, "model=kernel_perceptron", "dataset=pa2"
    )
    return Comparison(trainer_command, {"a plain script": make_command(PLAIN_SCRIPT, *overrides)})


CASES = [
    Case(
        "command_run",
        "Whole command: kernel perceptron p = 3, pa2",
        partial(prepare_kernel_perceptron, "p=3"),
        target=1.3,
    ),
    Case(
        "command_sweep",
        "Whole command: the sweep p = 1, 2, 3, 7, 15",
        partial(prepare_kernel_perceptron, "-m", "p=1,2,3,7,15"),
        target=2,
    ),
]
