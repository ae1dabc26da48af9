"""An ensemble as a job: its steps are the rounds of greedy selection among finished runs."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator

from data.splits import Split
from data.splitters import make_folds
from models.base import Array
from models.meta.ensemble import Member, make_ensemble
from trainer.config.job_config import JobConfig
from trainer.config.keys import METADATA_KEY
from trainer.evaluation.predictions import Predictions
from trainer.evaluation.tasks import AnyScorer
from trainer.evaluation.tasks.base import ValidationResult
from trainer.selection.candidates import Candidate, RunPredictions
from trainer.selection.ensemble_weights import average_predictions, iter_greedy_weights
from trainer.selection.importance import compute_permutation_importance
from trainer.selection.score_estimate import estimate_score
from trainer.training.callbacks import Callback, StepEvent, notify_step_end
from trainer.training.postprocessing import Calibration, Postprocessor, assign_parts
from trainer.training.recorder import ScoredStep, StepRecorder
from trainer.training.responses import Response, compute_response
from trainer.training.scoring import score_model
from trainer.training.setup import JobSetup
from trainer.training.trained_model import TrainedModel
from trainer.training.validation import TrainingResult, Validator, refit_model
from trainer.utils.errors import TrainerError

NESTED_PARTS = 3
MAX_STEP_CORRECTIONS = 3  # members, heaviest first, whose selection of a step is corrected for
STEP_CORRECTION_DRAWS = 50  # a mean needs fewer bootstrap draws than an interval


@dataclass(frozen=True)
class MemberRun:
    """A finished job that may join an ensemble."""

    predictions: RunPredictions
    load_model: Callable[[], TrainedModel]
    test_response: Array | None = None  # its probabilities or targets for the test set


def get_member_configs(config: JobConfig) -> dict[str, JobConfig]:
    """Return the candidates of an ensemble by label, best first. Other jobs have none."""
    members = config.get_metadata("model").get("members", {})
    return {label: JobConfig(**member) for label, member in members.items()}


def make_ensemble_config(members: dict[str, JobConfig], overrides: list[str]) -> JobConfig:
    """Return the config of the ensemble of `members`, on the data and metric of the first."""
    first = next(iter(members.values()))
    stored_members = {label: asdict(config) for label, config in members.items()}
    return replace(
        first,
        choices={
            **dict.fromkeys(first.choices),
            "model": "ensemble",
            "dataset": first.choices["dataset"],
        },
        model={"candidates": len(members), METADATA_KEY: {"members": stored_members}},
        optimizer={},
        preprocess={},
        patience=None,
        refit=False,
        train_size=None,
        overrides=overrides,
        unused=[],
    )


class EnsembleValidator(Validator):
    """Selects the weights of `runs`. Without `runs`, as in a replay, it first trains them."""

    def __init__(
        self, setup: JobSetup, callbacks: Sequence[Callback], runs: Sequence[MemberRun] = ()
    ) -> None:
        super().__init__(setup, callbacks)
        scorer = setup.metric.scorer
        if scorer is None or not setup.task.supports_ensembles:
            raise TrainerError(
                "An ensemble needs classifiers or regressors, and a validation metric."
            )
        self.scorer: AnyScorer = replace(scorer, greater_is_better=not setup.metric.lower_is_better)
        self.runs = runs
        self.member_postprocessor: Postprocessor = Postprocessor()
        self.postprocessor: Postprocessor = Postprocessor()
        if setup.splits.task == "classification":
            self.member_postprocessor = Calibration(setup.task.scorers["log_loss"])
            self.postprocessor = Calibration(scorer)

    def run(self) -> TrainingResult:
        setup = self.setup
        configs = get_member_configs(setup.config)
        runs = self.runs or [self._train_member(config) for config in configs.values()]
        members = [self.member_postprocessor.cross_fit(run.predictions.best) for run in runs]

        recorder, weights = self._select_weights(members)
        indices = _rank_members(weights)

        best = recorder.best
        estimator = make_ensemble(
            [self._load_member(runs[index], weights[index]) for index in indices], setup.splits.task
        )
        wrapped = self.postprocessor.wrap(estimator, best.raw_predictions)
        model = TrainedModel(setup.splits.task, wrapped, None, setup.schema)
        val, first_fold_size = self._get_scored_samples()
        holdout_metrics = {}
        if setup.config.folds and not setup.splits.val_is_carved:
            holdout_metrics = score_model(model, setup.splits.val, self.scorer)
        labels = list(configs)
        member_weights = {labels[index]: float(weights[index]) for index in indices}
        shares = ", ".join(f"{weight:.2f} {label}" for label, weight in member_weights.items())
        return TrainingResult(
            recorder,
            model,
            ValidationResult(
                estimator, setup.splits, val, best.predictions, recorder.first.predictions
            ),
            holdout_metrics,
            [f"Weights: {shares}.", *self.postprocessor.describe(best.raw_predictions)],
            member_weights=member_weights,
            score_estimate=self._estimate_score(runs, members, weights, best.predictions),
            plot_data=compute_permutation_importance(
                estimator, val.take(slice(first_fold_size)), setup
            ),
            test_response=self._average_test_responses(runs, weights, best.raw_predictions),
        )

    def _select_weights(self, members: list[Predictions]) -> tuple[StepRecorder, Array]:
        """Record each round of greedy selection as a step, and return the best round's weights."""
        recorder = self.setup.make_recorder("validation")
        weights_by_step = list(iter_greedy_weights(members, self.scorer, first=0))
        averages = [average_predictions(members, weights) for weights in weights_by_step]
        self._choose_recalibration(averages)
        for number, (weights, raw) in enumerate(zip(weights_by_step, averages, strict=True), 1):
            scored = self.postprocessor.cross_fit(raw)
            metrics = {"step": number, **self.setup.score_steps([scored])[0]}
            metrics["members"] = int(np.count_nonzero(weights))
            recorder.add(ScoredStep(metrics, raw, scored))
            is_last = number == len(weights_by_step)
            notify_step_end(self.callbacks, StepEvent(metrics, recorder.history, None, is_last))
        return recorder, weights_by_step[recorder.history.best_index]

    def _choose_recalibration(self, averages: list[Predictions]) -> None:
        """An average of probabilities can be underconfident. Calibrate it again if that helps."""
        scorer = self.scorer
        if scorer.response_method != "predict_proba" or scorer.is_rank_based:
            return
        best = max(averages, key=lambda average: scorer.sign * scorer.score(average))
        recalibration = Calibration(scorer, recalibrates=True)
        if scorer.sign * (scorer.score(recalibration.cross_fit(best)) - scorer.score(best)) > 0:
            self.postprocessor = recalibration

    def _train_member(self, config: JobConfig) -> MemberRun:
        setup = JobSetup(config, self.setup.splits)
        training = Validator(setup, ()).run()
        model = training.model
        best = training.recorder.best
        if config.refit and not training.is_refitted:
            model = refit_model(setup, best.metrics["step"], best.raw_predictions)
        return MemberRun(
            RunPredictions(self.scorer.score(best.predictions), best.predictions), lambda: model
        )

    def _load_member(self, run: MemberRun, weight: float) -> Member:
        model = run.load_model()
        estimator = self.member_postprocessor.wrap(model.estimator, run.predictions.best)
        return Member(estimator, model.preprocessor, float(weight))

    def _get_scored_samples(self) -> tuple[Split, int]:
        """Return the samples in the order of the predictions, and the size of the first fold."""
        splits = self.setup.splits
        if not self.setup.config.folds:
            return splits.val, len(splits.val)
        pool, folds = make_folds(splits, int(self.setup.config.folds))
        val_indices = [val for _, val in folds]
        return pool.take(np.concatenate(val_indices)), len(val_indices[0])

    def _average_test_responses(
        self, runs: Sequence[MemberRun], weights: Array, held_out: Predictions
    ) -> Response | None:
        """Reuse the members' stored responses, which is much faster than predicting again."""
        used = [
            (run.test_response, weight) for run, weight in zip(runs, weights, strict=True) if weight
        ]
        members = [
            Member(_StoredResponse(response, held_out.classes), None, weight)
            for response, weight in used
            if response is not None
        ]
        if len(members) < len(used):
            return None
        estimator = make_ensemble(members, self.setup.splits.task)
        return compute_response(self.postprocessor.wrap(estimator, held_out), None)

    def _estimate_score(
        self,
        runs: Sequence[MemberRun],
        members: list[Predictions],
        weights: Array,
        fitted: Predictions,
    ) -> dict[str, float]:
        """Score weights that were selected on other samples, less the members' own optimism."""
        parts = assign_parts(members[0], NESTED_PARTS)
        predictions = fitted
        if parts.any():
            nested = [self._predict_part(members, parts == part) for part in np.unique(parts)]
            predictions = self.postprocessor.cross_fit(Predictions.concatenate(nested))
        nested_run = RunPredictions(self.scorer.score(predictions), predictions)
        estimate = estimate_score([Candidate([nested_run])], self.scorer)

        heaviest = _rank_members(weights)[:MAX_STEP_CORRECTIONS]
        shifts = [self._estimate_step_correction(runs[index].predictions) for index in heaviest]
        shift = float(np.average(shifts, weights=weights[heaviest]))
        return {name: value + shift for name, value in asdict(estimate).items()}

    def _estimate_step_correction(self, run: RunPredictions) -> float:
        if not run.other_steps:
            return 0.0
        estimate = estimate_score([Candidate([run])], self.scorer, STEP_CORRECTION_DRAWS)
        return estimate.score - run.score

    def _predict_part(self, members: list[Predictions], in_part: Array) -> Predictions:
        others = [member.take(~in_part) for member in members]
        sign = self.scorer.sign
        first = int(
            np.argmax(
                np.nan_to_num([sign * self.scorer.score(each) for each in others], nan=-np.inf)
            )
        )
        *_, weights = iter_greedy_weights(others, self.scorer, first)
        return average_predictions([member.take(in_part) for member in members], weights)


def _rank_members(weights: Array) -> Array:
    """Return the indices of the members with a nonzero weight, by descending weight."""
    return np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]


class _StoredResponse(BaseEstimator):
    """Stands for a member whose response to the test set is known."""

    def __init__(self, response: Array, classes: Array | None) -> None:
        self.response = response
        self.classes_ = classes

    def predict(self, X: None) -> Array:
        return self.response

    predict_proba = predict
