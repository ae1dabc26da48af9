# Course file: upper body or not (q3_1_data.mat)
_target_: data.course_mat.q3_1
data_dir: ${data_dir}
_about_:
  task: classification
  # The reference results use the rows in file order and no intercept.
  shuffle: false
  fit_intercept: false
