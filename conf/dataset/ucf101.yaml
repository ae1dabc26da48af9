# Course file: ten actions, for Kaggle (q3_2_data.mat)
_target_: data.course_mat.ucf101
data_dir: ${data_dir}
_about_:
  task: classification
  # The reference results use the rows in file order and no intercept.
  shuffle: false
  fit_intercept: false
