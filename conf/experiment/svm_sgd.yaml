# @package _global_
# The multiclass SVM by SGD at both values of C, beside its optimum and the binary SVM's dual
defaults:
  - override /dataset: q3_1

best_step_rule: last  # of sgd
tol: 1.0e-8  # of dual_cd

hydra:
  sweeper:
    params:
      model: multiclass_svm,svm
      optimizer: sgd,dual_cd,qp
      C: 0.1,10

report:
  title: The multiclass SVM by SGD
  notes:
    - >-
      All metrics and weights are those after the last epoch. The dual_cd rows give the optimum of
      the objective that SGD minimizes, and the qp rows the dual objective of the binary SVM. Those
      two differ by design: with two classes, the multiclass objective is half that of a binary SVM
      without a bias at 2C.
  columns: &columns
    Objective: final_objective
    Train error: final_train_error
    Val error: final_val_error
    Sum of squared weights: final_squared_norm
  answers:
    - question: 3.2.1–3.2.3 The subgradients
      text: |
        Let ŷ be the wrong class with the highest score. The loss of sample i is
        Lᵢ = (1/2n) Σⱼ ‖wⱼ‖² + C·max(0, 1 + w[ŷ]·xᵢ − w[yᵢ]·xᵢ).
        If its hinge term is positive, its subgradient is
        w[yᵢ]/n − C·xᵢ for the true class, w[ŷ]/n + C·xᵢ for ŷ, and wⱼ/n for any other class j.
        Otherwise it is wⱼ/n for every class.
    - question: 3.2.5 The loss after each epoch
      text: >-
        The objective is the training loss, and dual_cd gives its optimum. The qp rows give the dual
        objective of the binary SVM. With two classes, the multiclass objective is half that of a
        binary SVM without a bias at 2C, so the two differ.
      columns:
        Last objective: final_objective
      plots: [objective_by_step*]
    - question: 3.2.6 Errors and Σ‖wⱼ‖² after the last epoch
      jobs: {optimizer: sgd}
      columns: *columns
