"""Ranking: a leaderboard for each validation set and metric, with a row for each setting."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from trainer.artifacts import files
from trainer.artifacts.result import Result
from trainer.config.job_config import JobConfig, shorten_key
from trainer.selection.candidates import Candidate, RunPredictions, find_stored_scorer
from trainer.selection.score_estimate import estimate_score
from trainer.selection.significance import Comparison, ConfidenceInterval, compare_candidates
from trainer.utils.formatting import make_slug
from trainer.utils.types import StepMetrics

SIGNIFICANT_DIGITS = 12  # scores that agree to this many digits are equal


@dataclass
class LeaderboardRow:
    """Runs that differ only in their seed."""

    runs: list[Result]
    label: str
    settings: dict[str, object]
    comparison: Comparison | None = None  # None unless the metric has validation predictions

    @property
    def run(self) -> Result:
        """The first seed's run, which represents the row; the best seed's would be biased."""
        return self.runs[0]

    @property
    def score(self) -> float:
        """The mean score over the seeds."""
        return statistics.fmean(run.score for run in self.runs)

    @property
    def score_std(self) -> float | None:
        """The standard deviation over the seeds, if there are several."""
        if len(self.runs) < 2:
            return None
        return statistics.stdev(run.score for run in self.runs)

    @property
    def metrics(self) -> StepMetrics:
        """The metrics at the best step, as means over the seeds."""
        if len(self.runs) == 1:
            return self.run.metrics
        rows = [run.metrics for run in self.runs]
        names = [name for name in rows[0] if all(row.get(name) is not None for row in rows)]
        return {name: statistics.fmean(row[name] for row in rows) for name in names}

    @property
    def converged(self) -> bool:
        """Whether every run converged."""
        return all(run.converged for run in self.runs)

    @property
    def interval(self) -> ConfidenceInterval | None:
        """The 95% interval of `score`."""
        return self.comparison.interval if self.comparison else None

    @property
    def is_tied(self) -> bool | None:
        """Whether the paired test finds no difference from the winner."""
        return self.comparison.is_tied if self.comparison else None


@dataclass
class Leaderboard:
    """The ranked rows of runs that share their validation samples and metric."""

    name: str
    keys: list[str]  # the config keys that distinguish the rows
    rows: list[LeaderboardRow]  # best first
    score_estimate: dict[str, float] | None = None  # of the winner: score, low and high

    @property
    def winner(self) -> LeaderboardRow:
        """The best row."""
        return self.rows[0]

    @property
    def metric(self) -> str:
        """The name of the ranked metric."""
        return self.winner.run.metric

    def list_best_runs_by_prediction_file(self) -> list[Result]:
        """Return the best run for each name of prediction file, starting with the winner's."""
        best_runs: dict[str | None, Result] = {}
        for row in self.rows:
            best_runs.setdefault(row.run.predictions, row.run)
        return list(best_runs.values())


def build_leaderboards(
    results: Sequence[Result], keys: Sequence[str], with_statistics: bool = True
) -> list[Leaderboard]:
    """Group and rank `results`. Of equal scores, the one that comes first in `results` wins."""
    groups = defaultdict(list)
    for result in results:
        groups[result.hashes["scored_on"], result.metric, result.lower_is_better].append(result)
    first_configs = [group[0].config for group in groups.values()]
    name_counts = Counter[str]()
    leaderboards = []
    for config, group in zip(first_configs, groups.values(), strict=True):
        name = _make_leaderboard_name(config, first_configs)
        name_counts[name] += 1
        if name_counts[name] > 1:
            name = f"{name}-{name_counts[name]}"
        group_keys = keys
        if len(groups) > 1:
            group_keys = find_varying_keys(keys, [result.config for result in group])
        leaderboards.append(build_leaderboard(name, group, group_keys, with_statistics))
    return leaderboards


def build_leaderboard(
    name: str, results: Sequence[Result], keys: Sequence[str], with_statistics: bool = True
) -> Leaderboard:
    """Rank runs that share their validation samples and metric, and compare them statistically."""
    keys = [key for key in keys if key != "seed" and not key.endswith("random_state")]
    if len({result.config.choices["dataset"] for result in results}) == 1:
        keys = [key for key in keys if key != "dataset"]
    runs_by_setting = defaultdict(list)
    for result in results:
        setting = (result.config.compute_hash(ignore_seed=True), result.hashes["train"])
        runs_by_setting[setting].append(result)
    rows = []
    for runs in runs_by_setting.values():
        config = runs[0].config
        settings = {key: config.get_value(key) for key in keys}
        rows.append(LeaderboardRow(runs, config.format_label(keys), settings))
    sign = 1 if results[0].lower_is_better else -1
    rows.sort(key=lambda row: float(f"{sign * row.score:.{SIGNIFICANT_DIGITS}g}"))

    scorer = find_stored_scorer(rows[0].run) if with_statistics else None
    if scorer is None:
        return Leaderboard(name, keys, rows)
    candidates = [Candidate([RunPredictions.read(run) for run in row.runs]) for row in rows]
    for row, comparison in zip(rows, compare_candidates(candidates, scorer), strict=True):
        row.comparison = comparison
    winner = rows[0].run
    if winner.members:  # an ensemble's own estimate covers its selection among the other rows
        return Leaderboard(name, keys, rows, winner.score_estimate)
    return Leaderboard(name, keys, rows, asdict(estimate_score(candidates, scorer)))


def find_varying_keys(keys: Iterable[str], configs: Sequence[JobConfig]) -> list[str]:
    """Return those of `keys` whose value differs between `configs`."""
    return [key for key in keys if len({str(config.get_value(key)) for config in configs}) > 1]


def list_distinguishing_keys(results: Sequence[Result]) -> list[str]:
    """Return "model" and the keys that the user set in any run, where the runs differ in them."""
    keys = [key for result in results for key in result.config.list_overridden_keys()]
    keys = [key for key in dict.fromkeys(["model", *keys]) if key != "experiment"]
    return find_varying_keys(keys, [result.config for result in results])


def _make_leaderboard_name(config: JobConfig, first_configs: list[JobConfig]) -> str:
    """Join the data set's name and what distinguishes this leaderboard: 'table-iris-folds5'."""
    dataset = str(config.choices["dataset"])
    same_dataset = [other for other in first_configs if other.choices["dataset"] == dataset]
    keys = [*(f"dataset.{key}" for key in config.dataset), "folds", "metric"]
    words = [dataset]
    for key in find_varying_keys(keys, same_dataset):
        value = config.get_value(key)
        if isinstance(value, str):
            words.append(Path(value).stem)
        elif isinstance(value, int | float):
            words.append(f"{key.removeprefix('dataset.')}{value}")
    return make_slug("-".join(words))


def format_leaderboards(leaderboards: Sequence[Leaderboard], sweep_directory: Path) -> str:
    """Return the content of leaderboard.csv."""
    records = [
        _make_record(leaderboard, rank, row, sweep_directory)
        for leaderboard in leaderboards
        for rank, row in enumerate(leaderboard.rows, start=1)
    ]
    columns = list(dict.fromkeys(name for record in records for name in record))
    rows = [[record.get(name) for name in columns] for record in records]
    return files.format_csv([columns, *rows])


def _make_record(
    leaderboard: Leaderboard, rank: int, row: LeaderboardRow, sweep_directory: Path
) -> dict[str, object]:
    return {
        "rank": rank,
        "dataset": leaderboard.name,
        "model": row.run.config.choices["model"],
        **{shorten_key(key): value for key, value in row.settings.items() if key != "dataset"},
        "metric": leaderboard.metric,
        "score": row.score,
        "low": row.interval and row.interval.low,
        "high": row.interval and row.interval.high,
        "tied_with_winner": row.is_tied,
        "p_value": row.comparison and row.comparison.p_value,
        "seeds": len(row.runs),
        "spread": row.score_std,
        "best_step": row.run.best_step,
        "converged": row.converged,
        **row.metrics,
        "job": row.run.folder.relative_to(sweep_directory).as_posix(),
    }
