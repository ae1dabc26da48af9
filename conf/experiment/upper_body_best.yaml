# @package _global_
# CSE512 competition: color, position and box voting
defaults:
  - override /dataset: upper_body
  - override /model: detector

# docs/detection.md lists the cross-validation scores of these values.
model:
  C: 3.0
  iters: 5
  mirror: true
  colour: true
  palette: 48
  position: 0.07
  scale_step: 1.12
  padding: 1
  suppression: iou
  voting: 0.2
  cache_mb: 2200  # fits the pyramids of the course's training and validation frames

report:
  title: Upper-body detection, the competition
  answers:
    - question: 4.4.5 The competition's test result file
      text: >-
        The prediction file has the test detections of the round with the best validation AP.
        The detector adds color, position, mirrored positives and box voting to the handout's.
      columns:
        Round: best_step
        Handout's AP: val_ap_handout
        VOC AP: val_ap
      plots: [precision_recall, curves, detections, template]
