# @package _global_
# Perceptrons for OCR: online, averaged, and the kernel perceptron at five degrees
defaults:
  - override /dataset: pa2

hydra:
  sweeper:
    params:
      model: perceptron,averaged_perceptron,kernel_perceptron
      p: 1,2,3,7,15

report:
  title: Perceptrons for OCR
  notes:
    - >-
      Does train accuracy reach 100%? See the first perfect step, which is empty if it never
      does. What does averaging change? Compare the first two rows, and the standard deviation of
      their validation accuracy over the iterations. How does p affect train and validation
      accuracy? See the remaining rows, and the plot of accuracy by p.
  columns: &columns
    Best step: best_step
    Best val accuracy: val_accuracy
    Last val accuracy: final_val_accuracy
    Val accuracy std: std_val_accuracy
    Best train accuracy: max_train_accuracy
    First perfect step: first_perfect_step
  compare: [curves]
  answers:
    - question: Part 1. Online perceptron
      text: >-
        A step is one iteration over the training set. The first perfect step is empty if train
        accuracy never reaches 100%. oplabel.csv has the test predictions of the best step.
      jobs: {model: perceptron}
      columns: *columns
      job_plots: [curves]
    - question: Part 2. Averaged perceptron
      text: >-
        Compare the standard deviation (std) of validation accuracy over the steps with part 1.
        aplabel.csv has the test predictions of the best step.
      jobs: {model: averaged_perceptron}
      columns: *columns
      job_plots: [curves]
    - question: Part 3. Kernel perceptron
      text: kplabel.csv has the test predictions of the best p and step.
      jobs: {model: kernel_perceptron}
      columns: *columns
      job_plots: [curves]
      plots: [score_by_p]
