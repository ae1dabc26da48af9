_target_: hydra_plugins.trainer_plugins.SearchSweeper
_recursive_: false
search_class: trainer.sweep.search.study.OptunaSearch
n_trials: 20
n_jobs: 1  # trials in one batch on a cluster; scale=cores keeps all its workers busy
params: null  # swept keys, as on the command line
storage: null  # such as sqlite:///study.db; by default the study is kept in memory
study_name: null  # by default the name of the sweep directory
direction: null  # set from the metric
sampler:
  _target_: optuna.samplers.TPESampler
  seed: null  # by default the root key seed
pruner:  # null turns pruning off
  _target_: optuna.pruners.MedianPruner
  n_startup_trials: 5
  n_warmup_steps: 8
  n_min_trials: 3
