# Regression on 442 patients, ready to run
_target_: data.diabetes.diabetes
_about_:
  task: regression
  # Defaults of the perceptrons and the Crammer-Singer SVM, as for all built-in data.
  shuffle: false
  fit_intercept: false
