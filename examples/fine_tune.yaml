description: Fine-tune MiniLM on a dataset's texts. It needs the `text` extra, and is meant for a GPU.
models: [mlp]
trials: 8
seeds: 1
max_epochs: 6
patience: 2

parameters:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  pretrained_lr: {min: 2e-5, max: 3e-4, distribution: log_uniform_values, start: 1e-4}
  lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values, start: 3e-3}
  batch_size: 64
  hidden_dim: 512
  layers: 1
  activation: gelu
  dropout: 0.1
  averaging_epochs: 0.5
