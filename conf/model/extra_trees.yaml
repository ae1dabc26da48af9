# Extremely randomized trees
defaults:
  - override /preprocess@_global_.preprocess: trees
_target_: models.ExtraTreesRegressor
n_estimators: 100
max_features: 0.5
min_samples_leaf: 1
random_state: ${seed}
_about_:
  tasks: [regression, classification]
  targets: {classification: models.ExtraTreesClassifier}
