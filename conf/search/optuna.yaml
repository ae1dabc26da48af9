# @package _global_
# Adaptive search over intervals and choices
defaults:
  - override /hydra/sweeper: trainer_optuna
