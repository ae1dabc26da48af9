"""The output of --help and --version, which imports neither Hydra nor NumPy."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainer.config.catalog import list_group_options
from trainer.config.commands import COMMAND_NAMES

LINE_WIDTH = 86
LABEL_WIDTH = 13
LISTED_GROUPS = ("model", "optimizer", "dataset", "preprocess", "experiment")
TEMPLATE = """\
Train classical models, track them in MLflow, and write their test predictions.

  trainer model=kernel_perceptron p=3                         one run
  trainer -m model=svm kernel=rbf C=1,10,100                  a sweep
  trainer experiment=ocr data_dir=~/cs534                     a predefined experiment
  trainer model=svm dataset=table dataset.train=train.csv     your own data
  trainer command=predict run=outputs/<run> input=new.csv     use a trained model

{options}

Short keys   p=3  C=10  kernel=rbf  gamma=0.01  lam=[0.1,1,10]  iters=30  seed=1
             data_dir=~/course, and any other key of the model or optimizer
Selection    folds=5  metric=macro_f1  patience=3  refit=true  train_size=0.5
Sweeps       dry_run=true  resume=true  ensemble=true  time_budget=60  job_timeout=10
             scale=cores  scale=slurm  search=optuna
Flags        -m  --cfg job (print the config)  --config-dir DIR  --version
             --hydra-help (all flags, and shell completion)"""


def format_help(directories: Sequence[Path]) -> str:
    """Return the help, with the options that the config `directories` provide."""
    lines = [_format_options(key, list_group_options(key, directories)) for key in LISTED_GROUPS]
    lines.append(_format_options("command", COMMAND_NAMES))
    return TEMPLATE.format(options="\n".join(lines))


def format_version() -> str:
    """Return the program's name and installed version."""
    from importlib.metadata import version

    return f"trainer {version('margin-trainer')}"


def _format_options(key: str, options: Iterable[str]) -> str:
    return textwrap.fill(
        " ".join(options),
        width=LINE_WIDTH,
        initial_indent=f"{key}=".ljust(LABEL_WIDTH),
        subsequent_indent=" " * LABEL_WIDTH,
    )
