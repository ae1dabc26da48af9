# Generated drawings of figures, for the detector
_target_: data.scenes.scenes
count: 40  # in each of train, validation and test
scene_seed: 0
_about_:
  task: detection
  # The detector takes these in place of the assignment's settings.
  padding: 1
  suppression: iou
