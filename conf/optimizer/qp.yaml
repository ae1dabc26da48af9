# The SVM dual as a quadratic program, solved by cvxpy
_target_: models.QP
_about_:
  problem: binary_svm_dual
