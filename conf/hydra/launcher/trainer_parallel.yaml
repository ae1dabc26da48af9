_target_: hydra_plugins.trainer_plugins.LocalLauncher
n_jobs: -1  # worker processes; -1 is one for each core, -2 one fewer
