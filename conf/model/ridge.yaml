# Ridge, with lam selected by exact leave-one-out error
_target_: models.Ridge
lam: [0.0001, 0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0, 1.0e+4, 1.0e+5, 1.0e+6, 1.0e+7, 1.0e+8]
keep_loo_weights: auto
_about_:
  tasks: [regression, classification]
  targets: {classification: models.RidgeClassifier}
