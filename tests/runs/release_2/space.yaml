datasets:
  - {name: mixed, train: items.csv, label_column: tags, group_column: shop}
  - {name: texts, train: items.csv, label_column: tags, ignore_columns: [size, weight, colour, shop]}
models: [mlp, mbm, linear, kernel, forest, own_model.py:Wider]
trials: 3
seeds: 2
max_epochs: 4
rungs: [2]
parameters:
  lr: {min: 3e-3, max: 3e-2, distribution: log_uniform_values}
  hidden_dim: 6
  layers: 1
  batch_size: 16
for_text: {word_ngrams: 2, char_ngrams: 3}
per_model:
  mlp: {dropout: 0.1}
  kernel: {max_terms: 20}
  forest: {trees: 3}
