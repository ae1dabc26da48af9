# @package _global_
# A search over preprocessing, model, optimizer and C that ends in a Kaggle submission
defaults:
  - override /dataset: ucf101

refit: true

# SGD's step size eta0 / (eta1 + epoch) must shrink with the squared length of the samples, which
# is 1 after l2, and the number of features, 4096, after standardize.
eta1_by_preprocess: {l2: 100, standardize: 409600}
eta1: ${oc.select:eta1_by_preprocess.${preprocess.method},100}

hydra:
  sweeper:
    params:
      preprocess: l2,standardize  # first, so that consecutive jobs share their dot products
      model: multiclass_svm,svm
      optimizer: sgd_short,dual_cd,smo
      kernel: linear,rbf
      C: 0.01,0.1,1,10
      eta0: 0.1,1

report:
  title: Activity recognition
  notes:
    - >-
      The objective of multiclass_svm is its training loss, which sgd_short logs after each epoch.
  answers:
    - question: 3.2.7 The Kaggle entry
      text: >-
        The job with the best validation accuracy, and its parameters. submission.csv has its test
        predictions after a refit on the training and validation sets together.
      best: true
      columns: &columns
        Val accuracy: val_accuracy
        Train accuracy: train_accuracy
        Last objective: final_objective
      job_plots: [confusion]
    - question: 3.2.7 The training loss after each epoch
      text: The best job that was trained by SGD. Its objective is the training loss.
      jobs: {optimizer: sgd_short}
      best: true
      columns: *columns
      job_plots: [objective, curves]
