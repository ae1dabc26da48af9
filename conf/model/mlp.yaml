# Multilayer perceptron, with early stopping
defaults:
  - override /preprocess@_global_.preprocess: smooth
_target_: models.MLPRegressor
width: 128
depth: 2
iters: 200
learning_rate: 0.003
weight_decay: 0.01
batch_size: 128
loss: auto  # follows the metric; or squared_error, absolute_error
metric: ${metric}
random_state: ${seed}
_about_:
  tasks: [regression, classification]
  targets: {classification: models.MLPClassifier}
  patience: 10
