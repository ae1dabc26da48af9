# @package _global_
# The SVM's dual as a quadratic program, at both values of C
defaults:
  - override /dataset: q3_1
  - override /model: svm
  - override /optimizer: qp

hydra:
  sweeper:
    params:
      C: 0.1,10

report:
  title: The SVM as a quadratic program
  columns: &columns
    Val accuracy: val_accuracy
    Objective: objective
    Support vectors: support_vectors
    Duality gap: duality_gap
  compare: [confusion]
  answers:
    - question: 3.1.1 The dual as a quadratic program
      text: |
        Minimize ½ αᵀHα + fᵀα subject to A·α ≤ b, Aeq·α = beq and lb ≤ α ≤ ub, where
        Hᵢⱼ = yᵢyⱼk(xᵢ, xⱼ) and f = (−1, …, −1),
        A and b are empty,
        Aeq = yᵀ and beq = 0,
        lb = (0, …, 0) and ub = (C, …, C).
        The objective below is the dual's, which is the negative of this minimum.
    - question: 3.1.4 C = 0.1
      jobs: {C: 0.1}
      columns: *columns
      job_plots: [confusion]
    - question: 3.1.5 C = 10
      jobs: {C: 10}
      columns: *columns
      job_plots: [confusion]
