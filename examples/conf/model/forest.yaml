# scikit-learn's random forest
_target_: sklearn.ensemble.RandomForestClassifier
n_estimators: 50
max_depth: null
random_state: ${seed}
