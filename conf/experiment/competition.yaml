# @package _global_
# From a Kaggle download in data_dir to submission.csv: a portfolio, a search and an ensemble
defaults:
  - override /scale: cores
  - override /search: portfolio
  - override /dataset: competition

folds: auto
ensemble: true
time_budget: 30
dataset:
  val_fraction: 0.1  # only large tables use a hold-out

hydra:
  sweeper:
    # Cheapest and most useful first. `conditions` selects the entries for a table's size.
    portfolio:
      boosting_subset: [model=gradient_boosting, train_size=200000, learning_rate=0.2, iters=100]
      logistic: [model=logistic_regression, preprocess=linear, text=score, C=0.3, tol=1e-4]
      ridge: [model=ridge, preprocess=linear, text=score, "lam=[0.1,1,3,10,30,100,1000]", keep_loo_weights=false]
      boosting_quick: [model=gradient_boosting, max_leaf_nodes=63, learning_rate=0.15, iters=100, iters_per_step=20, patience=2]

      # Large tables
      large_target: [model=gradient_boosting, categories=target, max_leaf_nodes=127, learning_rate=0.08, iters=450, max_features=0.5, iters_per_step=25, patience=3]
      large_native: [model=gradient_boosting, max_leaf_nodes=255, learning_rate=0.1, iters=250, max_features=0.4, max_bins=511, iters_per_step=25, patience=3]
      large_mlp: [model=mlp, numbers=quantile, batch_size=512, learning_rate=0.005, iters=7, patience=2]

      # Other tables
      boosting: [model=gradient_boosting, learning_rate=0.06, iters=1200, patience=6]
      mlp: [model=mlp, numbers=splines, weight_decay=0.1, iters=80]
      poisson: [model=gradient_boosting, loss=poisson, learning_rate=0.12, iters=1000, patience=6]
      medium_mlp: [model=mlp, numbers=splines, batch_size=256, learning_rate=0.005, iters=25, patience=4]
      kernel_relevance: [model=kernel_ridge, numbers=splines, projection=relevance, gamma_factor=0.2, max_centers=700]
      boosting_random: [model=gradient_boosting, random_thresholds=true, max_leaf_nodes=16, min_samples_leaf=5, max_features=0.5, learning_rate=0.1, iters=1200, iters_per_step=20, patience=4]
      boosting_target: [model=gradient_boosting, categories=target, max_leaf_nodes=24, min_samples_leaf=4, max_features=0.4, subsample=0.7, iters=1200, patience=6]
      kernel_whitened: [model=kernel_ridge, projection=whiten, shrinkage=0.03, gamma_factor=0.15, max_centers=700]
      logistic_terms: [model=logistic_regression, preprocess=linear, numbers=quantile, C=3, tol=1e-4]
      mlp_deep: [model=mlp, depth=3, width=96, learning_rate=0.01, weight_decay=0.1, iters=60, patience=6]
      mlp_whitened: [model=mlp, numbers=quantile, projection=whiten, weight_decay=0.1, iters=80]
      kernel_splines: [model=kernel_ridge, numbers=splines, projection=whiten, shrinkage=0.3, gamma_factor=0.15, max_centers=700]
      extra_trees: [model=extra_trees, categories=target, n_estimators=75, min_samples_leaf=2]
      boosting_shallow: [model=gradient_boosting, categories=target, max_leaf_nodes=6, min_samples_leaf=10, max_features=0.3, subsample=0.8, learning_rate=0.1, patience=6]
      many_classes: [model=gradient_boosting, max_leaf_nodes=8, max_features=0.3, learning_rate=0.1, iters=300, patience=3]

    # Boosting fits a tree for each class, and a kernel with few centers underfits many rows.
    conditions:
      boosting_subset: {min_rows: 400000}
      logistic: {max_rows: 60000, max_classes: 10}
      ridge: {max_rows: 60000, max_classes: 0}
      boosting_quick: {max_classes: 10}
      large_target: {min_rows: 60001, max_classes: 10}
      large_mlp: {min_rows: 60001, max_rows: 400000}
      large_native: {min_rows: 60001, max_classes: 10}
      boosting: {max_rows: 60000, max_classes: 10}
      mlp: {max_rows: 8000}
      medium_mlp: {min_rows: 8001, max_rows: 60000}
      poisson: {min_label: 0, max_rows: 60000}
      kernel_relevance: {max_rows: 8000}
      boosting_random: {max_rows: 60000, max_classes: 10}
      boosting_target: {max_rows: 60000, max_classes: 10}
      logistic_terms: {max_rows: 60000}
      mlp_deep: {max_rows: 60000}
      kernel_whitened: {max_rows: 8000}
      extra_trees: {max_rows: 20000}
      mlp_whitened: {max_rows: 20000}
      kernel_splines: {max_rows: 8000}
      boosting_shallow: {max_classes: 10}
      many_classes: {min_classes: 11}

    search_spaces:
      boosting: &boosting_space
        - learning_rate=tag(log,interval(0.03,0.1))
        - max_leaf_nodes=tag(log,interval(4,128))
        - min_samples_leaf=tag(log,interval(2,60))
        - max_features=interval(0.2,1.0)
        - subsample=interval(0.6,1.0)
        - categories=native,target
      boosting_random: *boosting_space
      large_target: *boosting_space
      mlp: &mlp_space
        - learning_rate=tag(log,interval(0.001,0.015))
        - weight_decay=tag(log,interval(0.01,1.0))
        - depth=range(1,4)
        - numbers=robust,quantile,splines
        - projection=none,relevance,whiten
      medium_mlp: *mlp_space
      kernel_relevance:
        - gamma_factor=tag(log,interval(0.03,1.0))
        - numbers=robust,quantile,splines
        - projection=relevance,whiten

report:
  title: Competition
