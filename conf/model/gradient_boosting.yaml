# Gradient-boosted trees (LightGBM), with early stopping
defaults:
  - override /preprocess@_global_.preprocess: trees
_target_: models.GradientBoostingRegressor
iters: 2000
learning_rate: 0.05
max_leaf_nodes: 31
min_samples_leaf: 20
max_features: 0.7
subsample: 1.0
lam: 1.0
max_bins: 255
random_thresholds: false
loss: auto  # follows the metric; or squared_error, absolute_error, poisson
metric: ${metric}
iters_per_step: 10
random_state: ${seed}
_about_:
  tasks: [regression, classification]
  targets: {classification: models.GradientBoostingClassifier}
  patience: 8
