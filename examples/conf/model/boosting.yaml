# scikit-learn's histogram gradient boosting, with a step for each iteration
_target_: sklearn.ensemble.HistGradientBoostingClassifier
max_iter: 30
learning_rate: 0.1
random_state: ${seed}
