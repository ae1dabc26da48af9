# @package _global_
# CSE512: HOG, an SVM and ten rounds of hard negatives
defaults:
  - override /dataset: upper_body
  - override /model: detector

report:
  title: Upper-body detection
  answers:
    - question: 4.4.1 AP and the precision–recall curve before mining
      text: >-
        The handout's AP divides recall by the number of hits, so it ignores missed people.
        The PASCAL VOC AP divides it by the number of annotated boxes.
      columns:
        Handout's AP: first_val_ap_handout
        VOC AP: first_val_ap
      plots: [precision_recall, patches]
    - question: 4.4.3 Hard-negative mining
      columns:
        First objective: first_objective
        Last objective: final_objective
        Last handout's AP: final_val_ap_handout
        Last VOC AP: final_val_ap
      plots: [objective, curves]
    - question: 4.4.4 The test result file
      text: The prediction file has the test detections of the round with the best validation AP.
      columns:
        Round: best_step
        Handout's AP: val_ap_handout
        VOC AP: val_ap
