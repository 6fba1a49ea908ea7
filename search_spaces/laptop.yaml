description: The paper's 96 settings on a few cores, with TPE and ASHA.
datasets: [paper]
models: [paper]
trials: 16
seeds: 3
max_epochs: 40
patience: 6
rungs: [8, 16]
reduction_factor: 3

parameters:
  batch_size: {value: 64}
  lr: {min: 5e-4, max: 1e-2, distribution: log_uniform_values, start: 2e-3}
  weight_decay: {min: 1e-3, max: 1, distribution: log_uniform_values, start: 0.1}
  hidden_dim: {values: [64, 128, 256, 512], start: 256, max_work: 4e9}
  layers: {values: [1, 2, 3], start: 2}
  activation: {values: [softplus, gelu], start: gelu}
  dropout: {min: 0, max: 0.6, start: 0.3}
  input_dropout: {min: 0, max: 0.3, start: 0.1}
  scaling: {values: [robust, quantile], start: robust}
  averaging_epochs: {value: 3}
  label_sample_percent: {value: 30}

per_model:
  mbm, mbm-t, boxe:  # box scoring costs many times a matrix product
    hidden_dim: {values: [64, 128, 256], start: 128, max_work: 1e9}
  mbm, mbm-t:
    lr: {min: 5e-4, max: 5e-3, distribution: log_uniform_values, start: 2e-3}
    layers: {values: [1, 2, 3], start: 3}
    activation: {value: softplus}
    weight_decay: {min: 1e-3, max: 0.3, distribution: log_uniform_values, start: 0.01}
    dropout: {value: 0}
    input_dropout: {min: 0, max: 0.2, start: 0}
    scaling: {values: [standard, robust, quantile], start: standard}
    volume_temperature: {min: 2, max: 20, distribution: log_uniform_values, start: 10}
    temperature_at_width: {value: 128}
    label_lr_factor: {min: 2, max: 20, distribution: log_uniform_values, start: 7}
    width_lr_factor: {min: 20, max: 150, distribution: log_uniform_values, start: 70}
  mvm, mvm-t, chmcnn:
    lr: {min: 1e-3, max: 2e-2, distribution: log_uniform_values, start: 4e-3}
    label_init_scale: {value: 0.02}
  boxe:
    dropout: {min: 0, max: 0.5, start: 0.2}
    label_init_scale: {value: 0.1}
    label_lr_factor: {min: 1, max: 10, distribution: log_uniform_values, start: 5}
  mhm, mhm-t:
    lr: {min: 1e-3, max: 2e-2, distribution: log_uniform_values, start: 4e-3}
    activation: {value: softplus}
    dropout: {min: 0, max: 0.2, start: 0.05}
    label_lr_factor: {min: 2, max: 30, distribution: log_uniform_values, start: 10}
  mbm-t:
    taxonomy_weight: {min: 2e-5, max: 5e-4, distribution: log_uniform_values, start: 5e-5}
    weight_at_pairs: {value: 1000}
  mhm-t:
    taxonomy_weight: {min: 1e-9, max: 1e-5, distribution: log_uniform_values, start: 1e-8}
    weight_at_pairs: {value: 1000}
  mvm-t:
    taxonomy_weight: {min: 1e-7, max: 1e-3, distribution: log_uniform_values, start: 1e-6}
  hmcn-f:
    lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values, start: 4e-3}
    hidden_dim: {values: [64, 128, 256], start: 128, max_work: 1e9}
    layers: {value: 1}
    dropout: {min: 0.1, max: 0.6, start: 0.4}
