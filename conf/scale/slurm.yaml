# @package _global_
# A Slurm job array, logging to an MLflow server
defaults:
  - override /hydra/launcher: submitit_slurm

hydra:
  launcher:
    name: trainer
    timeout_min: 60
    cpus_per_task: 2
    mem_gb: 4
    array_parallelism: 64
