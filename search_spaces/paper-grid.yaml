description: Table 3 of Patel et al. exhaustively, with softplus, at batch 4, with the paper's early stopping.
datasets: [paper]
models: [paper]
method: grid
seeds: 10
max_epochs: 200
patience: 8

parameters:
  batch_size: {value: 4}
  lr: {values: [1e-4, 5e-4, 1e-3, 1e-2]}
  hidden_dim: {values: [250, 500, 1000, 1750]}
  layers: {values: [1, 2, 3]}
  dropout: {values: [0.0, 0.1, 0.3, 0.5]}
  taxonomy_weight: {values: [1e-3, 1e-6, 1e-7, 1e-9]}
  label_sample_percent: {values: [10, 20, 30]}

# Table 3 lists neither of these two; they are the authors' released values.
per_setting:
  expr_fun:
    boxe: {weight_decay: 0.001}
    mvm: {weight_decay: 0.05}
    mhm: {weight_decay: 0.0005}
    mbm: {weight_decay: 0.05, volume_temperature: 20}
    mvm-t: {weight_decay: 0.05}
    mhm-t: {weight_decay: 0.0005}
    mbm-t: {weight_decay: 0.05, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  cellcycle_fun:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.05}
    mhm: {weight_decay: 0.0005}
    mbm: {weight_decay: 0.0005, volume_temperature: 20}
    mvm-t: {weight_decay: 0.05}
    mhm-t: {weight_decay: 0.0005}
    mbm-t: {weight_decay: 0.05, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  derisi_fun:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.01}
    mhm: {weight_decay: 0.0005}
    mbm: {weight_decay: 0.0005, volume_temperature: 20}
    mvm-t: {weight_decay: 0.01}
    mhm-t: {weight_decay: 0.0005}
    mbm-t: {weight_decay: 0.0005, volume_temperature: 20}
    chmcnn: {weight_decay: 0.001}
  spo_fun:
    boxe: {weight_decay: 0.001}
    mvm: {weight_decay: 0.001}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.0005, volume_temperature: 20}
    mvm-t: {weight_decay: 0.001}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.0005, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  expr_go:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.01}
    mhm: {weight_decay: 0.0005}
    mbm: {weight_decay: 0.05, volume_temperature: 20}
    mvm-t: {weight_decay: 0.01}
    mhm-t: {weight_decay: 0.0005}
    mbm-t: {weight_decay: 0.05, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  cellcycle_go:
    boxe: {weight_decay: 0.001}
    mvm: {weight_decay: 0.01}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.001, volume_temperature: 20}
    mvm-t: {weight_decay: 0.01}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.001, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  derisi_go:
    boxe: {weight_decay: 0.001}
    mvm: {weight_decay: 0}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.0005, volume_temperature: 20}
    mvm-t: {weight_decay: 0}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.0005, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  spo_go:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.01}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.0005, volume_temperature: 20}
    mvm-t: {weight_decay: 0.01}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.0005, volume_temperature: 20}
    chmcnn: {weight_decay: 0.1}
  enron:
    boxe: {weight_decay: 0.0005}
    mvm: {weight_decay: 0.05}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.01, volume_temperature: 10}
    mvm-t: {weight_decay: 0.05}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.01, volume_temperature: 10}
    chmcnn: {weight_decay: 0.01}
  diatoms:
    boxe: {weight_decay: 0.001}
    mvm: {weight_decay: 0.01}
    mhm: {weight_decay: 0.001}
    mbm: {weight_decay: 0.05, volume_temperature: 10}
    mvm-t: {weight_decay: 0.01}
    mhm-t: {weight_decay: 0.001}
    mbm-t: {weight_decay: 0.05, volume_temperature: 10}
    chmcnn: {weight_decay: 0}
  imclef07a:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.001}
    mhm: {weight_decay: 0.001}
    mbm: {weight_decay: 0.1, volume_temperature: 2}
    mvm-t: {weight_decay: 0.001}
    mhm-t: {weight_decay: 0.001}
    mbm-t: {weight_decay: 0.1, volume_temperature: 2}
    chmcnn: {weight_decay: 0.1}
  imclef07d:
    boxe: {weight_decay: 0.01}
    mvm: {weight_decay: 0.05}
    mhm: {weight_decay: 0.01}
    mbm: {weight_decay: 0.05, volume_temperature: 10}
    mvm-t: {weight_decay: 0.05}
    mhm-t: {weight_decay: 0.01}
    mbm-t: {weight_decay: 0.05, volume_temperature: 10}
    chmcnn: {weight_decay: 0.1}
