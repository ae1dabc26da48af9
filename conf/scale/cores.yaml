# @package _global_
# One job on each core of this machine
defaults:
  - override /hydra/launcher: trainer_parallel
