# Course files: 3s against 5s (pa2_train.csv, ...)
_target_: data.digits.pa2
data_dir: ${data_dir}
_about_:
  task: classification
  # The reference results use the rows in file order and no intercept.
  shuffle: false
  fit_intercept: false
  prediction_files:
    perceptron: oplabel.csv
    averaged_perceptron: aplabel.csv
    kernel_perceptron: kplabel.csv
