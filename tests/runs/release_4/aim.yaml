datasets:
  - {name: mixed, train: items.csv, label_column: tags, group_column: shop}
  - {name: dated, train: items.csv, label_column: tags, time_column: day, ignore_columns: [price, colour, shop]}
models: [mlp, mbm, linear, boosting, neighbours, whitened, cold]
variants:
  cold: {model: mbm, volume_temperature: 1}
trials: 3
seeds: 1
aim: ensemble
folds: 2
max_epochs: 4
rungs: [2]
parameters:
  lr: {min: 3e-3, max: 3e-2, distribution: log_uniform_values}
  hidden_dim: 6
  layers: 1
  batch_size: 16
for_text: {word_ngrams: 1, char_ngrams: 0}
per_model:
  mlp: {dropout: 0.1}
