# @package _global_
# Test a Slurm sweep on this machine, with all jobs at once
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  launcher:
    name: trainer
    timeout_min: 60
