description: Three configurations for each model of the table, picked by hand on the validation splits of its datasets.
parameters:
  lr: {min: 1e-3, max: 1e-2, start: [6e-3, 4e-3, 3e-3]}
  weight_decay: {min: 0, max: 1, start: [0.4, 0.4, 0.1]}
  hidden_dim: 256
  layers: {values: [2, 3], start: [2, 3, 2]}
  activation: {values: [softplus, gelu], start: [gelu, softplus, softplus]}
  layer_norm: {values: [false, true], start: [false, false, true]}
  dropout: {min: 0, max: 0.4, start: [0.3, 0.1, 0.2]}
  input_dropout: {min: 0, max: 0.3, start: [0.2, 0.1, 0.1]}
  scaling: {values: [robust, quantile], start: [robust, robust, quantile]}
  batch_size: 64
  row_weighting: 0.5
  averaging_epochs: 4
per_model:
  chmcnn: {label_init_scale: 0.02, label_lr_factor: 1}
  mbm:
    lr: {min: 1e-3, max: 5e-3, start: [2e-3, 2e-3, 4e-3]}
    weight_decay: {min: 0, max: 1, start: [0.3, 0.03, 0.3]}
    layers: {values: [2, 3], start: [3, 3, 2]}
    activation: softplus
    layer_norm: {values: [false, true], start: [true, false, true]}
    dropout: 0
    input_dropout: {min: 0, max: 0.2, start: [0.1, 0, 0.1]}
    scaling: {values: [standard, robust, quantile], start: [robust, standard, quantile]}
    volume_temperature: {min: 4, max: 12, start: [7, 9, 5]}
    temperature_at_width: 128
    sample_negatives_below: 0.25
    label_init_scale: {values: [0.3, 1], start: [0.3, 1, 1]}
    label_lr_factor: 4
    width_lr_factor: {min: 15, max: 40, start: [20, 30, 30]}
