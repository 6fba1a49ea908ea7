datasets:
  - {name: mixed, train: items.csv, label_column: tags}
  - {name: numbers, train: items.csv, label_column: tags, ignore_columns: [note, colour]}
  - {name: texts, train: items.csv, label_column: tags, ignore_columns: [size, weight, colour]}
  - {name: categories, train: items.csv, label_column: tags, ignore_columns: [size, weight, note]}
models: [mlp]
trials: 3
seeds: 2
max_epochs: 4
rungs: [2]
parameters:
  lr: {min: 3e-3, max: 3e-2, distribution: log_uniform_values}
  hidden_dim: 6
  layers: 1
  batch_size: 16
per_model:
  mbm: {scaling: quantile}
  mvm: {scaling: robust}
