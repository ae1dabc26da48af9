# MNIST 3s against 5s, ready to run
_target_: data.digits.digits
_about_:
  task: classification
  # The reference results use the rows in file order and no intercept.
  shuffle: false
  fit_intercept: false
  prediction_files:
    perceptron: oplabel.csv
    averaged_perceptron: aplabel.csv
    kernel_perceptron: kplabel.csv
