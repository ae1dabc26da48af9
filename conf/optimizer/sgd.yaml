# Stochastic subgradient descent, step size eta0/(eta1 + epoch)
_target_: models.SGD
eta0: 1.0
eta1: 100.0
iters: 2000
random_state: ${seed}
best_step_rule: validation  # or last: the epoch whose model is kept
_about_:
  problem: crammer_singer
