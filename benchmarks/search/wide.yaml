description: The space of the table of trials. It is like `full`'s, at sizes that one core can afford.
datasets: [derisi_fun, imclef07d, diatoms, enron]
models: [chmcnn, mbm]
trials: 100
max_epochs: 40
patience: 6

parameters:
  batch_size: {values: [32, 64, 128]}
  lr: {min: 1e-4, max: 2e-2, distribution: log_uniform_values}
  weight_decay: {min: 1e-4, max: 1, distribution: log_uniform_values}
  hidden_dim: {values: [64, 128, 256]}
  layers: {values: [1, 2, 3, 4]}
  activation: {values: [softplus, relu, gelu, sigmoid]}
  layer_norm: {values: [false, true]}
  dropout: {min: 0, max: 0.7}
  input_dropout: {min: 0, max: 0.4}
  scaling: {values: [standard, robust, quantile]}
  row_weighting: {min: 0, max: 0.8}
  averaging_epochs: {values: [0, 3, 8]}
  label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values}
  label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values}

per_model:
  mbm:
    dropout: {values: [0, 0.1, 0.3, 0.5]}
    volume_temperature: {min: 0.5, max: 25, distribution: log_uniform_values}
    temperature_at_width: {value: 128}
    sample_negatives_below: {value: 0.25}
    label_init_scale: {min: 0.1, max: 1, distribution: log_uniform_values}
    width_lr_factor: {min: 5, max: 200, distribution: log_uniform_values}
