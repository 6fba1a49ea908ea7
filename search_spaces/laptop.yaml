description: The paper's 96 settings on a few cores.
datasets: [paper]
models: [paper]
trials: 10
max_work: 6.5e6
seeds: 3
max_epochs: 120
patience: 12
rungs: [15, 40]
reduction_factor: 2
portfolio: false  # it seldom beats these starts, and would take five of the ten trials

# Every study begins with three unlike configurations: the columns of `start`.
parameters:
  batch_size: {value: 64}
  lr: {min: 1.5e-3, max: 1e-2, distribution: log_uniform_values, start: [6e-3, 4e-3, 3e-3]}
  weight_decay: {min: 0.03, max: 0.8, distribution: log_uniform_values, start: [0.4, 0.4, 0.1]}
  hidden_dim: {values: [128, 256, 512], start: [256, 256, 512], max_work: 2e9}
  layers: {values: [2, 3], start: [2, 3, 2]}
  activation: {values: [softplus, gelu], start: [gelu, softplus, softplus]}
  layer_norm: {values: [false, true], start: [false, false, true]}
  dropout: {min: 0, max: 0.4, start: [0.3, 0.1, 0.2]}
  input_dropout: {min: 0, max: 0.35, start: [0.2, 0.1, 0.1]}
  scaling: {values: [robust, quantile], start: [robust, robust, quantile]}
  row_weighting: {value: 0.5}
  averaging_epochs: {value: 4}
  label_sample_percent: {value: 30}

for_text:
  word_ngrams: {values: [1, 2], start: 2}
  char_ngrams: {values: [0, 4, 5], start: 5}
  max_terms: {values: [5000, 20000], start: 20000}
  layers: {values: [1, 2], start: 1}
  activation: relu
  layer_norm: false
  dropout: {min: 0, max: 0.6, start: 0.3}
  input_dropout: {min: 0, max: 0.6, start: 0.3}
  averaging_epochs: 1

per_model:
  mbm, mbm-t:
    lr: {min: 1e-3, max: 5e-3, distribution: log_uniform_values, start: [2e-3, 2e-3, 4e-3]}
    weight_decay: {min: 0.01, max: 0.5, distribution: log_uniform_values, start: [0.3, 0.03, 0.3]}
    layers: {values: [2, 3], start: [3, 3, 2]}
    activation: {value: softplus}
    layer_norm: {values: [false, true], start: [true, false, true]}
    dropout: {value: 0}
    input_dropout: {min: 0, max: 0.35, start: [0.2, 0, 0.1]}
    scaling: {values: [standard, robust, quantile], start: [robust, standard, quantile]}
    volume_temperature: {min: 4, max: 12, distribution: log_uniform_values, start: [7, 9, 5]}
    temperature_at_width: {value: 128}
    label_init_scale: {values: [0.3, 1], start: [0.3, 1, 1]}
    label_lr_factor: {value: 4}
    width_lr_factor: {min: 15, max: 40, distribution: log_uniform_values, start: [20, 30, 30]}
    sample_negatives_below: {value: 0.1}
  mvm, mvm-t, chmcnn:
    label_init_scale: {value: 0.02}
  boxe:
    label_init_scale: {value: 0.1}
    label_lr_factor: {min: 2, max: 10, distribution: log_uniform_values, start: 5}
  mhm, mhm-t:
    weight_decay: {min: 0.03, max: 0.8, distribution: log_uniform_values, start: [0.1, 0.3, 0.1]}
    activation: {value: softplus}
    dropout: {min: 0, max: 0.1, start: [0.05, 0.02, 0]}
    input_dropout: {min: 0, max: 0.2, start: [0.1, 0.1, 0]}
    label_lr_factor: {min: 5, max: 30, distribution: log_uniform_values, start: [10, 10, 25]}
  mbm-t:
    taxonomy_weight: {value: 1e-7}  # steered, not searched: MAP alone would choose too little
    weight_at_pairs: {value: 1000}
    target_cv: {value: 0.08}
    containment_margin: {value: 0.06}
    label_sample_percent: {value: 100}
    max_sampled_pairs: {value: 3000}
  mhm-t:
    taxonomy_weight: {min: 1e-9, max: 1e-6, distribution: log_uniform_values, start: 1e-8}
    weight_at_pairs: {value: 1000}
  mvm-t:
    taxonomy_weight: {min: 1e-7, max: 1e-3, distribution: log_uniform_values, start: 1e-6}
  hmcn-f:
    layers: {value: 1}  # it has one for every level
    layer_norm: {value: true}
    dropout: {min: 0.1, max: 0.6, start: [0.4, 0.2, 0.3]}
