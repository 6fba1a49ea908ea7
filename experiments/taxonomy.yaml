description: Do boxes make more of a taxonomy that is only partly known? At 0, the models are MBM and MVM.
extends: laptop
datasets: [cellcycle_fun, derisi_fun, spo_fun]
models: [mbm-t, mvm-t]
trials: 3
sweep:
  taxonomy_share: [0, 0.25, 0.5, 1]

parameters:
  hidden_dim: 128
