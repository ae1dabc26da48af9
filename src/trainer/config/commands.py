"""The values of `command=` and the keys that each accepts.

A new command is one entry of COMMANDS and a module trainer/cli/<name>.py with `main(plan, hydra)`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    """The keys that a command accepts, by the kind of value."""

    keys: tuple[str, ...] = ()  # key=a
    list_keys: tuple[str, ...] = ()  # key=a or key=[a,b]
    filter_keys: tuple[str, ...] = ()  # key=a or key=a,b

    def list_accepted_keys(self) -> list[str]:
        """Return the keys of every kind."""
        return [*self.keys, *self.list_keys, *self.filter_keys]


# Training accepts every key except these, and is the only command that runs sweeps.
TRAIN_COMMAND = "train"
NON_TRAINING_KEYS = ("run", "input", "output", "trust", "port")
# How the input file is opened. By default these are the training run's settings.
FILE_KEYS = (
    "dataset.encoding",
    "dataset.delimiter",
    "dataset.skip_rows",
    "dataset.sheet_name",
    "dataset.zero_based",
    "dataset.max_megabytes",
    "dataset.max_columns",
    "dataset.max_cell_length",
)

COMMANDS = {
    "predict": Command(("run", "input", "output", *FILE_KEYS), list_keys=("trust",)),
    "select": Command(
        ("metric", "mlflow_experiment", "hydra.run.dir"), filter_keys=("model", "dataset")
    ),
    "verify": Command(("run", "data_dir"), list_keys=("trust",)),
    "ensemble": Command(
        ("data_dir", "mlflow_experiment", "hydra.run.dir"), list_keys=("run", "trust")
    ),
    "report": Command(("run",)),
    "export": Command(("run", "output")),
    "ui": Command(("port", "mlflow_experiment")),
}
COMMAND_NAMES = (TRAIN_COMMAND, *COMMANDS)
