"""command=export: write the tables and plots of a run or sweep in formats for a paper."""

from pathlib import Path

from trainer.artifacts.result import Result
from trainer.cli.report import read_finished_sweep
from trainer.config.hydra_adapter import HydraSession
from trainer.config.plan import LaunchPlan
from trainer.reports.export import render_run, render_sweep, write_export
from trainer.tracking.locate import locate_directory, locate_run
from trainer.utils import console
from trainer.utils.errors import TrainerError
from trainer.utils.formatting import format_path


def main(plan: LaunchPlan, hydra: HydraSession) -> Path:
    """Return the output directory."""
    config = plan.config
    directory = locate_directory(config.run)
    if config.output is None:
        raise TrainerError("command=export needs output=<directory>.")
    output_directory = Path(str(config.output)).expanduser().absolute()
    if output_directory.exists() and not output_directory.is_dir():
        raise TrainerError(f"output={config.output} is not a directory.")
    if manifest := read_finished_sweep(directory):
        contents = render_sweep(manifest)
    else:
        contents = render_run(Result.read(locate_run(str(directory))))
    write_export(output_directory, contents)
    print(f"Exported to {format_path(output_directory)}")
    console.print_fields([("files", "  ".join(contents))])
    return output_directory
