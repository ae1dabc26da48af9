# sgd for large data: 10 epochs
_target_: models.SGD
eta0: 1.0
eta1: 100.0
iters: 10
random_state: ${seed}
best_step_rule: validation
_about_:
  problem: crammer_singer
