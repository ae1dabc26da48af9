# @package _global_
# The jobs of hydra.sweeper.portfolio in order, then adaptive search until time_budget ends
defaults:
  - override /hydra/sweeper: trainer_portfolio
  - override /model@_global_.model: ridge  # for entries without a model; it fits both tabular tasks

pictures: false  # plots for the winner only

hydra:
  mode: MULTIRUN
