"""The loader of `mlflow.pyfunc.load_model`. Every MLmodel file stores this module's path."""

from pathlib import Path

from trainer.utils.imports import isolate_project_packages


class ServedModel:
    """A saved model with MLflow's `predict` signature."""

    def __init__(self, model_directory: Path) -> None:
        with isolate_project_packages():
            from trainer.artifacts.serialization import load_model

            self.model = load_model(model_directory)

    def predict(self, model_input: object, params: object = None) -> object:
        """Predict the samples `model_input`. `params` is ignored."""
        return self.model.predict(model_input)


def _load_pyfunc(path: str) -> ServedModel:
    return ServedModel(Path(path))
