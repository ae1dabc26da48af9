# Kernel ridge, with lam selected by exact leave-one-out error
defaults:
  - override /preprocess@_global_.preprocess: smooth
_target_: models.KernelRidge
lam: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0]
kernel: rbf
p: 3
gamma: scale
gamma_factor: 1.0  # multiplies gamma
max_centers: 2000  # with more training rows, the Nyström approximation is used
random_state: ${seed}
_about_:
  tasks: [regression, classification]
  targets: {classification: models.KernelRidgeClassifier}
  only_with: {p: {kernel: [poly]}, gamma: {kernel: [rbf]}, gamma_factor: {kernel: [rbf]}}
