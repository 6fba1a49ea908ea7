description: The paper's 96 settings on GPUs, over the paper's ranges and beyond.
datasets: [paper]
models: [paper]
trials: 100
seeds: 10
max_epochs: 200
patience: 12
rungs: [20, 60]
reduction_factor: 3
weigh_cost: true  # batch 4 takes sixteen times the steps of batch 64

# Every study begins with three unlike configurations: the columns of `start`.
parameters:
  batch_size: {values: [4, 16, 32, 64, 128, 256, 512], start: 64}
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
  label_sample_percent: {values: [10, 20, 30], start: 30}

per_model:
  mbm, mbm-t:
    lr: {min: 5e-5, max: 1e-2, distribution: log_uniform_values, start: [2e-3, 2e-3, 4e-3]}
    weight_decay: {min: 1e-4, max: 1, distribution: log_uniform_values, start: [0.3, 0.03, 0.3]}
    hidden_dim: {values: [128, 250, 500, 1000, 1750], start: [250, 500, 250]}
    layers: {values: [1, 2, 3, 4], start: [3, 3, 2]}
    layer_norm: {values: [false, true], start: [true, false, true]}
    activation: {values: [softplus, relu, gelu, sigmoid], start: softplus}
    dropout: {values: [0, 0.1, 0.3, 0.5], start: 0}
    input_dropout: {min: 0, max: 0.4, start: [0.1, 0, 0.1]}
    scaling: {values: [standard, robust, quantile], start: [robust, standard, quantile]}
    volume_temperature: {min: 0.5, max: 50, distribution: log_uniform_values, start: [27, 35, 20]}
    temperature_at_width: {value: 500}
    label_init_scale: {values: [0.3, 1], start: [0.3, 1, 1]}
    label_lr_factor: {min: 1, max: 30, distribution: log_uniform_values, start: 4}
    width_lr_factor: {min: 10, max: 200, distribution: log_uniform_values, start: [20, 30, 30]}
  mbm-t:
    taxonomy_weight: {value: 1e-7}  # steered, not searched: MAP alone would choose too little
    weight_at_pairs: {value: 1000}
    target_cv: {value: 0.08}
    containment_margin: {value: 0.06}
    label_sample_percent: {value: 100}
    max_sampled_pairs: {value: 3000}
  mvm-t:
    taxonomy_weight: {min: 1e-7, max: 1e-2, distribution: log_uniform_values, start: 1e-6}
  mhm-t:
    taxonomy_weight: {min: 1e-9, max: 1e-5, distribution: log_uniform_values, start: 1e-8}
    weight_at_pairs: {value: 1000}
  boxe:
    label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values, start: 0.1}
    label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values, start: 5}
  mhm, mhm-t:
    hidden_dim: {values: [128, 250, 500, 1000, 1750], start: [128, 500, 128]}
    activation: {values: [softplus, relu, gelu, sigmoid], start: softplus}
    dropout: {min: 0, max: 0.5, start: [0.05, 0.02, 0]}
    label_init_scale: {min: 0.01, max: 1, distribution: log_uniform_values, start: 1}
    label_lr_factor: {min: 0.5, max: 30, distribution: log_uniform_values, start: [10, 10, 25]}
  hmcn-f:
    layers: {value: 1}
    layer_norm: {value: true}
