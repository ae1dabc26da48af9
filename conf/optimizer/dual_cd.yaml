# Dual coordinate descent, with no step size to tune
_target_: models.DualCD
tol: 0.001
iters: 1000
random_state: ${seed}
_about_:
  problem: crammer_singer
