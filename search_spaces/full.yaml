description: The paper's 96 settings on GPUs, with TPE and ASHA over the paper's ranges and beyond.
datasets: [paper]
models: [paper]
trials: 100
seeds: 10
max_epochs: 200
patience: 12
rungs: [20, 60]
reduction_factor: 3

# Every study begins with three unlike configurations: the columns of `start`.
parameters:
  batch_size: {values: [4, 16, 32, 64, 128], start: 64}
  lr: {min: 5e-5, max: 2e-2, distribution: log_uniform_values, start: [4e-3, 3e-3, 3e-3]}
  weight_decay: {min: 1e-4, max: 1, distribution: log_uniform_values, start: [0.4, 0.4, 0.1]}
  hidden_dim: {values: [128, 250, 500, 1000, 1750], start: 500}
  layers: {values: [1, 2, 3, 4], start: [2, 3, 2]}
  activation: {values: [softplus, relu, gelu, sigmoid], start: [gelu, softplus, softplus]}
  layer_norm: {values: [false, true], start: [false, false, true]}
  dropout: {min: 0, max: 0.7, start: [0.4, 0.1, 0.2]}
  input_dropout: {min: 0, max: 0.4, start: 0.1}
  scaling: {values: [standard, robust, quantile], start: [robust, robust, quantile]}
  row_weighting: {min: 0, max: 0.8, start: 0.5}
  averaging_epochs: {values: [0, 3, 8], start: 3}
  label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values, start: 0.02}
  label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values, start: 1}
  taxonomy_weight: {min: 1e-9, max: 1e-2, distribution: log_uniform_values, start: 1e-8}
  label_sample_percent: {values: [10, 20, 30], start: 30}

per_model:
  mbm, mbm-t:
    lr: {min: 5e-5, max: 1e-2, distribution: log_uniform_values, start: [1e-3, 1e-3, 3e-3]}
    layers: {values: [1, 2, 3, 4], start: [3, 3, 2]}
    layer_norm: {values: [false, true], start: [true, false, true]}
    activation: {values: [softplus, relu, gelu, sigmoid], start: softplus}
    dropout: {values: [0, 0.1, 0.3, 0.5], start: 0}
    volume_temperature: {min: 1, max: 100, distribution: log_uniform_values, start: 80}
    temperature_at_width: {value: 1750}
    label_init_scale: {value: 1}
    label_lr_factor: {min: 1, max: 30, distribution: log_uniform_values, start: 5}
    width_lr_factor: {min: 10, max: 200, distribution: log_uniform_values, start: 50}
  mbm-t:
    taxonomy_weight: {min: 1e-9, max: 1e-2, distribution: log_uniform_values, start: 1e-5}
  boxe:
    label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values, start: 0.1}
    label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values, start: 5}
  mhm, mhm-t:
    activation: {values: [softplus, relu, gelu, sigmoid], start: softplus}
    dropout: {min: 0, max: 0.5, start: 0.05}
    label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values, start: 1}
    label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values, start: 10}
  hmcn-f:
    layers: {value: 1}
    layer_norm: {value: true}
