"""The peers of the RBF sweep. `grid_search.py PEER FILE.npz` prints the best 5-fold accuracy."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

GRID = {"C": [0.3, 1, 3, 10, 30], "gamma": [0.005, 0.01, 0.02, 0.04]}
FOLD_COUNT = 5


def search_precomputed(X: np.ndarray, y: np.ndarray) -> float:
    """Compute the distances once and each kernel matrix once for all C; run LIBSVM in threads."""
    distances = pairwise_distances(X, metric="euclidean", squared=True)

    def score_fold(gamma: float, fold: tuple[np.ndarray, np.ndarray]) -> list[float]:
        train, val = fold
        K_train = np.exp(-gamma * distances[np.ix_(train, train)])
        K_val = np.exp(-gamma * distances[np.ix_(val, train)])
        models = [SVC(C=C, kernel="precomputed").fit(K_train, y[train]) for C in GRID["C"]]
        return [model.score(K_val, y[val]) for model in models]

    tasks = product(GRID["gamma"], StratifiedKFold(FOLD_COUNT).split(X, y))
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        scores = list(executor.map(lambda task: score_fold(*task), tasks))
    return np.reshape(scores, (len(GRID["gamma"]), FOLD_COUNT, -1)).mean(axis=1).max()


def search_intelex(X: np.ndarray, y: np.ndarray) -> float:
    """Run `GridSearchCV` on oneDAL's SVM, which uses all cores in each fit."""
    from sklearnex import svm

    return GridSearchCV(svm.SVC(), GRID, cv=FOLD_COUNT).fit(X, y).best_score_


if __name__ == "__main__":
    search = {"precomputed": search_precomputed, "intelex": search_intelex}[sys.argv[1]]
    with np.load(sys.argv[2]) as arrays:
        print(search(arrays["X"], arrays["y"]))
