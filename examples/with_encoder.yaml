description: "`best` with a fine-tuned encoder among its models. It needs the `text` extra."
extends: best
models: [linear, label-tree, names, kernel, mlp, encoder]

variants:
  encoder:
    model: mlp
    pretrained: sentence-transformers/all-MiniLM-L6-v2
    pretrained_lr: {min: 2e-5, max: 3e-4, distribution: log_uniform_values, start: 1e-4}
    lr: {min: 1e-3, max: 1e-2, distribution: log_uniform_values, start: 3e-3}
    weight_decay: 0.01
    batch_size: 64
    hidden_dim: 512
    dropout: 0.1
    input_dropout: 0
    averaging_epochs: 0.5
