# @package _global_
# Naive Bayes beside its discriminative counterpart, logistic regression
defaults:
  - override /preprocess: scale

hydra:
  sweeper:
    params:
      model: naive_bayes,logistic_regression
      shared_variance: false,true

report:
  title: Naive Bayes beside logistic regression
  notes:
    - >-
      With Boolean features, and Gaussian ones whose variance the classes share, the posterior of
      Naive Bayes is logistic. The two models then have the same form and differ in how they are
      fitted. The directories of those two jobs have their coefficients.
  columns: &columns
    Train accuracy: train_accuracy
    Val accuracy: val_accuracy
    Val balanced accuracy: val_balanced_accuracy
  compare: [confusion]
  answers:
    - question: 2.1 Naive Bayes
      text: |
        P(y | x) is proportional to P(y) Πⱼ P(xⱼ | y).
        A Boolean feature has the parameter qⱼ = P(xⱼ = 1 | y) in each class.
        A continuous feature is Gaussian, with a mean μⱼ and a variance σⱼ² in each class.
      jobs: {model: naive_bayes}
      columns: *columns
      job_plots: [confusion]
    - question: 2.2 The logistic form
      text: |
        If the classes 0 and 1 share their variances, P(y = 1 | x) = 1/(1 + exp(−θ·x − θ₀)), with
        θⱼ = log[q₁ⱼ(1 − q₀ⱼ) / (q₀ⱼ(1 − q₁ⱼ))] for a Boolean feature,
        θⱼ = (μ₁ⱼ − μ₀ⱼ)/σⱼ² for a continuous feature, and
        θ₀ = log[P(y = 1)/P(y = 0)] + Σ log[(1 − q₁ⱼ)/(1 − q₀ⱼ)] + Σ (μ₀ⱼ² − μ₁ⱼ²)/(2σⱼ²).
        Logistic regression has the same form, and fits θ to the likelihood of y given x.
      jobs: {model: logistic_regression}
      columns: *columns
      job_plots: [confusion]
