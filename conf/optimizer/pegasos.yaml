# Projected subgradient descent with step size 1/t; the example of an optimizer plug-in
_target_: models.Pegasos
iters: 100
batch_size: 32
random_state: ${seed}
_about_:
  problem: crammer_singer
