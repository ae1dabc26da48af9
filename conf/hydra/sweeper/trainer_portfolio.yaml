_target_: hydra_plugins.trainer_plugins.SearchSweeper
_recursive_: false
search_class: trainer.sweep.search.portfolio.PortfolioSearch
portfolio: {}  # name: [overrides], run in this order; null removes an entry
search_spaces: {}  # name: [sweep overrides], applied on top of that entry
conditions: {}  # name: {max_rows: 20000}, the data sets that the entry runs on
n_trials: null  # jobs in all; by default as many as time_budget allows, or only the entries
n_jobs: 1  # jobs in one batch on a cluster; scale=cores keeps all its workers busy
params: null  # overrides that all entries share
direction: null  # set from the metric
