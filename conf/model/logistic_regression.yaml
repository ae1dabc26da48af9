# Binary or multinomial logistic regression, L2
_target_: models.LogisticRegression
C: 1.0
iters: 2000
tol: 1.0e-7
_about_:
  tasks: [classification]
