"""`search=optuna`: one Optuna study over the swept keys, with pruning from validation curves."""

from collections import deque
from dataclasses import dataclass
from functools import partial

import optuna
from hydra.utils import instantiate
from optuna.trial import TrialState
from sqlalchemy.exc import SQLAlchemyError

from trainer.sweep.job_state import JobState
from trainer.sweep.search.loop import Proposal, SearchContext
from trainer.sweep.search.space import SearchSpace
from trainer.training.callbacks import StepEvent
from trainer.utils.errors import TrainerError, format_error


class OptunaSearch:
    """Proposes `hydra.sweeper.n_trials` jobs."""

    def __init__(self, context: SearchContext) -> None:
        self.settings = context.config.hydra.sweeper
        self.space = SearchSpace.from_overrides(context.parse_overrides([]), context)
        self.study = _open_study(context)
        self.asked_count = 0
        self.resumed_trials: deque[optuna.trial.FrozenTrial] = deque()
        if context.task.settings.resume:
            self.resumed_trials += self.study.get_trials(states=(TrialState.COMPLETE,))

    def ask(self) -> Proposal | None:
        """Return a stored trial's job when resuming, and then those of new trials."""
        if self.asked_count >= self.settings.n_trials:
            return None
        self.asked_count += 1
        if self.resumed_trials:
            overrides = self.space.format_overrides(self.resumed_trials.popleft())
            return Proposal(overrides, tell=lambda state, is_new: None)
        trial = self.study.ask(self.space.distributions)
        return Proposal(
            self.space.format_overrides(trial),
            partial(self._tell, trial),
            _CurveReporter(trial) if self.settings.pruner else None,
        )

    def _tell(self, trial: optuna.Trial, state: JobState | None, is_new: bool) -> None:
        tell_study(self.study, trial, state)


def tell_study(study: optuna.Study, trial: optuna.Trial, state: JobState | None) -> None:
    """End `trial` with the score or status of its job."""
    if state and state.status == "FINISHED":
        study.tell(trial, state.score)
    elif state and state.status in ("PRUNED", "FAILED"):
        study.tell(trial, state=TrialState.PRUNED)  # samplers avoid these, but ignore FAIL
    else:
        study.tell(trial, state=TrialState.FAIL)


@dataclass
class _CurveReporter:
    """Reports the best score so far after 1, 2, 4, 8... steps of the first fold."""

    trial: optuna.Trial
    next_step_count: int = 1
    fold: str | None = None

    def __call__(self, event: StepEvent) -> bool:
        history = event.history
        if self.next_step_count == 1:
            self.fold = event.fold
        # The early steps of a solver that runs to a tolerance say little about its final score.
        if event.fold != self.fold or history.step_metric != history.metric:
            return False
        if len(history.rows) < self.next_step_count:
            return False
        self.trial.report(history.best_row[history.metric.name], self.next_step_count)
        self.next_step_count *= 2
        return self.trial.should_prune()


def _open_study(context: SearchContext) -> optuna.Study:
    settings = context.config.hydra.sweeper
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(
            storage=settings.storage,
            pruner=instantiate(settings.pruner),
            study_name=settings.study_name or context.task.settings.directory.name,
            direction=settings.direction,
            load_if_exists=True,
        )
    except SQLAlchemyError as error:
        reason = format_error(getattr(error, "orig", None) or error)
        raise TrainerError(f"Cannot open hydra.sweeper.storage: {reason}") from None
    seed = settings.sampler.get("seed")
    if seed is None:
        seed = context.config.seed
    # The offset keeps a continued study from drawing its first points again.
    study.sampler = instantiate(settings.sampler, seed=seed + len(study.trials))
    return study
