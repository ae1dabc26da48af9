"""The parent run of a sweep, and the registration of its winners."""

from dataclasses import replace

from data.schema import Schema
from trainer.artifacts import files
from trainer.artifacts.manifest import MANIFEST_FILE, SweepManifest
from trainer.artifacts.result import MODEL_DIRECTORY
from trainer.artifacts.serialization import MODEL_FILE
from trainer.config.job_config import get_override_key
from trainer.selection.leaderboard import Leaderboard
from trainer.tracking import messages
from trainer.tracking.client import TrackingSettings
from trainer.tracking.messages import KIND_TAG, TrackingError, VersionTags, Winner
from trainer.tracking.run_log import RunLog, escape_markdown, summarize_datasets, summarize_scores
from trainer.utils import console
from trainer.utils.formatting import format_number, make_slug
from trainer.utils.types import StepMetrics

DESCRIPTION_ROW_COUNT = 5


class SweepLog:
    """Creates the parent run, or reopens `resumed_run_id`. Raises TrackingError if that fails."""

    def __init__(
        self, settings: TrackingSettings, overrides: list[str], resumed_run_id: str | None
    ) -> None:
        self.settings = settings
        self._log = RunLog(settings, None, resumed_run_id or settings.existing_run_id)
        params = {get_override_key(line): line.partition("=")[2] for line in overrides}
        self._log.start(f"sweep {' '.join(overrides)}", params, {KIND_TAG: "sweep"})
        self.run_id = self._log.get_run_id()

    def end_running_jobs(self) -> None:
        """Mark each nested run that is still RUNNING as KILLED."""
        self._log.send(messages.EndChildRuns(self._log.run))

    def mark_killed(self) -> None:
        """End the parent run as KILLED."""
        self._log.end("KILLED")

    def mark_failed(self, error: str) -> None:
        """End the parent run as FAILED, with `error` as a tag."""
        self._log.end("FAILED", error)

    def finish(self, manifest: SweepManifest, leaderboards: list[Leaderboard]) -> list[str]:
        """Log the results, end the run, register each winner, and return the model URIs."""
        sweep = self._log.run
        winners = [self._publish_winner(leaderboard) for leaderboard in leaderboards]
        self._log.send(messages.MarkWinners(sweep, winners))
        for leaderboard in leaderboards:
            prefix = f"{leaderboard.name}." if len(leaderboards) > 1 else ""
            self._log.log_batch([_summarize_leaderboard(leaderboard, prefix)])
            datasets = summarize_datasets(leaderboard.winner.run)
            self._log.send(messages.LogDatasets(sweep, list(datasets.values())))
        directory = str(manifest.directory)
        self._log.send(messages.UploadFiles(sweep, directory, manifest.files, MANIFEST_FILE))
        if manifest.failures:
            lines = [f"{failure.label}: {failure.error}" for failure in manifest.failures]
            self.mark_failed("\n".join(lines))
        else:
            self._log.end("FINISHED")

        self.flush()  # waits out a short outage, so that the model URIs can be returned
        model_uris = []
        for leaderboard, winner in zip(leaderboards, winners, strict=True):
            if MODEL_DIRECTORY in leaderboard.winner.run.files:
                request = _make_registration(leaderboard, winner)
                try:
                    model_uris.append(self.settings.tracker.submit(request)())
                except TrackingError as error:
                    console.print_status(
                        f"Warning: {request.name} is not registered yet ({error})."
                    )
        return model_uris

    def flush(self) -> str | None:
        """Wait until everything is logged, and return an error message if something is not."""
        return self.settings.tracker.flush()

    def _publish_winner(self, leaderboard: Leaderboard) -> Winner:
        result = leaderboard.winner.run
        log = RunLog(self.settings, result.folder, result.run_id)
        # Only the winner has a score estimate and, after a refit, new test scores.
        scores = summarize_scores(replace(result, score_estimate=leaderboard.score_estimate))
        log.log_batch([{key: scores[key] for key in scores if not key.startswith("best_")}])
        log.publish_model(result)
        description = _describe_leaderboard(leaderboard)
        return Winner(run=log.run, label=leaderboard.winner.label, description=description)


def _summarize_leaderboard(leaderboard: Leaderboard, prefix: str) -> StepMetrics:
    winner = leaderboard.winner
    result = replace(winner.run, metrics=winner.metrics, score_estimate=leaderboard.score_estimate)
    scores = summarize_scores(result)
    del scores["step"]
    # Step 0, since MLflow shows the value at the highest step and a resumed sweep logs again.
    return {"step": 0} | {f"{prefix}{name}": value for name, value in scores.items()}


def _describe_leaderboard(leaderboard: Leaderboard) -> str:
    """Return the Markdown that follows the link to the winner."""
    lines = [
        f"on {escape_markdown(leaderboard.name)}: **{escape_markdown(leaderboard.winner.label)}**",
        "",
        f"| Rank | Job | {escape_markdown(leaderboard.metric)} |",
        "| --- | --- | --- |",
    ]
    for rank, row in enumerate(leaderboard.rows[:DESCRIPTION_ROW_COUNT], start=1):
        lines.append(f"| {rank} | {escape_markdown(row.label)} | {format_number(row.score)} |")
    return "\n".join(lines)


def _make_registration(leaderboard: Leaderboard, winner: Winner) -> messages.RegisterModel:
    row = leaderboard.winner
    tags = VersionTags(
        model=row.label,
        metric=leaderboard.metric,
        score=f"{row.score:.12g}",
        lower_is_better=str(row.run.lower_is_better).lower(),
        validation_data=row.run.hashes["scored_on"],
    )
    description = escape_markdown(f"{row.label}: {leaderboard.metric} {format_number(row.score)}")
    return messages.RegisterModel(winner["run"], _make_model_name(leaderboard), description, tags)


def _make_model_name(leaderboard: Leaderboard) -> str:
    """Return the leaderboard's name, with a table's label column: one name for one problem."""
    result = leaderboard.winner.run
    if "label" in result.config.dataset:
        stored_model = files.read_json(result.folder / MODEL_DIRECTORY / MODEL_FILE)
        if label_column := Schema.from_dict(stored_model["layout"]).label_column:
            return make_slug(f"{leaderboard.name}-{label_column}")
    return make_slug(leaderboard.name)
