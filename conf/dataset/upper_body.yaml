# CSE512 upper-body frames, from data_dir
_target_: data.upper_body.upper_body
data_dir: ${data_dir}
submission_id: ${submission_id}  # names the result file; quote it in YAML to keep leading zeros
_about_:
  task: detection
  # The assignment's range of box sizes, which the detector takes as its default.
  min_size: 45
  max_size: 310
