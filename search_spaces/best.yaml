description: For your own data. The best ensemble of the models that suit it, in ten minutes at most.
aim: ensemble
models: [paths, linear, label-tree, names, kernel, forest, boosting, neighbours, whitened, mlp, chmcnn, hmcn-f, mbm]
suits:
  paths: {text: true, max_rows: 12000, max_work: 2e8}
  linear: {max_work: 1e8}
  label-tree: {min_work: 3e7}
  names: {label_names: true, min_work: 1e7}
  kernel: {max_rows: 12000}
  forest: {text: false, max_rows: 50000}
  boosting: {text: false, max_work: 1e8}
  neighbours: {text: false}
  whitened: {text: false}
  hmcn-f: {text: false, max_work: 2e7}
  mlp: {max_work: 5e8, min_rows_of_text: 2000}
  chmcnn: {text: false}
  mbm: {text: false, max_work: 2e7}
folds: 5
folds_suit: {max_rows: 3000, max_work: 2e6}
objective_for_one_path: exact_match
time_budget: 600
max_validation_cells: 3e7
favour_rare_labels: true
trials: 40
seeds: 1
max_epochs: 60
patience: 6

parameters:
  batch_size: {values: [64, 256]}
  lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values}
  weight_decay: {min: 0.01, max: 1, distribution: log_uniform_values}
  hidden_dim: {values: [128, 256, 512], max_work: 2e9}
  layers: {values: [1, 2, 3]}
  activation: {values: [softplus, gelu, relu]}
  layer_norm: {values: [false, true]}
  dropout: {min: 0, max: 0.6}
  input_dropout: {min: 0, max: 0.4}
  scaling: {values: [standard, robust, quantile]}
  row_weighting: 0.5
  averaging_epochs: 4
  label_init_scale: 0.02

for_text:
  word_ngrams: {values: [1, 2], start: 2}
  char_ngrams: {values: [0, 4, 5], start: 5}
  max_terms: {values: [5000, 20000], start: 20000}
  label_names: {values: [true, false], start: true}
  neighbour_share: {values: [0.1, 0.25], start: 0.25}
  layers: {values: [1, 2], start: 1}
  activation: relu
  layer_norm: false
  dropout: {min: 0, max: 0.6, start: 0.3}
  input_dropout: {min: 0, max: 0.6, start: 0.3}
  averaging_epochs: 1
  batch_size: {values: [128, 256], start: 256}
  hidden_dim: 256
  lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values, start: 3e-3}

for_much_text:
  word_ngrams: 1
  char_ngrams: 4
  pool_texts: true
  lr: {min: 3e-3, max: 2e-2, distribution: log_uniform_values, start: 1e-2}
  weight_decay: {min: 0.01, max: 0.3, distribution: log_uniform_values, start: 0.1}

per_model:
  hmcn-f:
    layers: 1  # it has one for every level
    layer_norm: true
    dropout: {min: 0.1, max: 0.6, start: [0.4, 0.2, 0.3]}
  mbm:
    dropout: 0
    volume_temperature: {min: 2, max: 15, distribution: log_uniform_values}
    temperature_at_width: 128
    label_init_scale: {min: 0.1, max: 1, distribution: log_uniform_values}
    label_lr_factor: {min: 1, max: 20, distribution: log_uniform_values}
    width_lr_factor: {min: 10, max: 100, distribution: log_uniform_values}
    sample_negatives_below: 0.1
