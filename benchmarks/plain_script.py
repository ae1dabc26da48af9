"""The peer of the whole command: the kernel perceptron on pa2 with plain Hydra, MLflow and NumPy.

python plain_script.py data_dir=DIRECTORY p=3, or with -m p=1,2,3
"""

from dataclasses import dataclass
from pathlib import Path

import hydra
import matplotlib
import mlflow
import numpy as np
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig

matplotlib.use("Agg")
from matplotlib import pyplot


@dataclass
class Config:
    data_dir: str = "."
    p: int = 3
    iters: int = 15


ConfigStore.instance().store("config", Config)


@hydra.main(config_name="config", version_base="1.3")
def main(config: Config) -> None:
    train, val, test = (
        np.loadtxt(Path(config.data_dir, f"pa2_{name}.csv"), delimiter=",")
        for name in ("train", "valid", "test_no_label")
    )
    X = train[:, 1:]
    y = 4 - train[:, 0]  # digit 3 is +1, and digit 5 is -1
    y_val = 4 - val[:, 0]
    gram, val_gram = ((samples[:, 1:] @ X.T + 2) ** config.p for samples in (train, val))
    output_directory = Path(HydraConfig.get().runtime.output_dir)

    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run():
        mlflow.log_params(dict(config))
        coef = np.zeros(len(y))
        history = []
        best_coef = coef
        best_accuracy = -1.0
        for step in range(1, config.iters + 1):
            for i, sign in enumerate(y.tolist()):
                if sign * (gram[i] @ coef) <= 0:
                    coef[i] += sign
            row = {
                "train_accuracy": np.mean((gram @ coef > 0) == (y > 0)),
                "val_accuracy": np.mean((val_gram @ coef > 0) == (y_val > 0)),
            }
            mlflow.log_metrics(row, step)
            history.append(list(row.values()))
            if row["val_accuracy"] > best_accuracy:
                best_coef = coef.copy()
                best_accuracy = row["val_accuracy"]
        mlflow.log_metric("best_val_accuracy", best_accuracy)

        figure, axes = pyplot.subplots()
        axes.plot(range(1, config.iters + 1), history, label=["train", "validation"])
        axes.legend()
        figure.savefig(output_directory / "curves.png")
        pyplot.close(figure)
        support = X[best_coef != 0]
        weights = best_coef[best_coef != 0]
        np.savez(output_directory / "model.npz", support=support, weights=weights)
        scores = (test @ support.T + 2) ** config.p @ weights
        np.savetxt(output_directory / "kplabel.csv", np.where(scores > 0, 1, -1), fmt="%+d")
        mlflow.log_artifacts(str(output_directory))


if __name__ == "__main__":
    main()
