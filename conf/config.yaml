# A group may override the default of any group above it: model=svm selects optimizer=smo.
defaults:
  - _self_
  - optimizer: null
  - preprocess: none
  - dataset: digits
  - model: perceptron
  - scale: null
  - search: null
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

command: train
data_dir: .
seed: 0

# Short keys. These, and any other bare key, go to the first of the model, optimizer, preprocess
# and dataset that has a key of that name.
p: null
C: null
kernel: null
gamma: null
lam: null
iters: null
submission_id: null

# Selection. These keys have their defaults and constraints in trainer/config/keys.py too.
metric: null  # any logged metric; by default val_accuracy, val_rmse or val_ap
lower_is_better: null  # by default known from the metric's name
folds: null  # cross-validate over this many folds of the training data
patience: null  # stop after this many steps without a better score
refit: false  # retrain the winner on train plus validation before predicting
train_size: null  # train on this number of rows, or this fraction, of the training set

# Sweeps and reports
resume: false
dry_run: false  # list the jobs and exit
ensemble: false  # combine the jobs of a sweep into an ensemble
job_timeout: null  # seconds for one job
time_budget: null  # seconds for the whole command
pictures: auto  # in a sweep of more than 12 jobs, auto plots only the best job
report:
  title: null
  notes: []  # paragraphs for the top of the page
  columns: {}  # heading: metric, for a table with a row for each job
  compare: []  # plots to show for each job
  answers: []  # the questions of answers.pdf
mlflow_experiment: ${oc.env:MLFLOW_EXPERIMENT_NAME,trainer}

# For predict, verify, report and ui
run: null
input: null
output: null
trust: []
port: 5000

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_${unique:}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}_sweep_${unique:}
    subdir: .  # each job names its own directory after its swept keys
  output_subdir: null
  job:
    chdir: false
