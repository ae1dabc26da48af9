# All ten MNIST digits, ready to run
_target_: data.digits.digits10
_about_:
  task: classification
  # The reference results use the rows in file order and no intercept.
  shuffle: false
  fit_intercept: false
