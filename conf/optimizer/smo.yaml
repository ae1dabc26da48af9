# Sequential minimal optimization of the SVM dual
_target_: models.SMO
tol: 0.001
iters: 10000
cache_mb: 1024
_about_:
  problem: binary_svm_dual
