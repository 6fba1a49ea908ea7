description: No search. The final settings that Patel et al. released (github.com/iesl/box-mlc-iclr-2022).
datasets: [paper]
models: [paper]
method: fixed
seeds: 10

per_setting:
  expr_fun:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 16, epochs: 30}
    mvm: {lr: 0.0005, hidden_dim: 500, layers: 3, dropout: 0.5, weight_decay: 0.05, batch_size: 4, epochs: 74}
    mhm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 28}
    mbm: {lr: 0.0005, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 13, volume_temperature: 20}
    mvm-t: {lr: 0.0005, hidden_dim: 500, layers: 3, dropout: 0.5, weight_decay: 0.05, batch_size: 4, epochs: 74, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 28, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0005, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 13, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0.3, weight_decay: 0.1, batch_size: 4, epochs: 44}
  cellcycle_fun:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 4, epochs: 26}
    mvm: {lr: 0.001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 42}
    mhm: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 39}
    mbm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 18, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 42, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 39, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 43, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.1, batch_size: 4, epochs: 34}
  derisi_fun:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 4, epochs: 17}
    mvm: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 29}
    mhm: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.1, weight_decay: 0.0005, batch_size: 16, epochs: 65}
    mbm: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 41, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 29, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.1, weight_decay: 0.0005, batch_size: 16, epochs: 65, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 41, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 4, epochs: 80}
  spo_fun:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 16, epochs: 24}
    mvm: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 29}
    mhm: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 39}
    mbm: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 28, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 29, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 39, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0005, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 12, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.5, weight_decay: 0.1, batch_size: 4, epochs: 57}
  expr_go:
    boxe: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 4, epochs: 51}
    mvm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0.1, weight_decay: 0.01, batch_size: 16, epochs: 56}
    mhm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 42}
    mbm: {lr: 0.0001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 31, volume_temperature: 20}
    mvm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0.1, weight_decay: 0.01, batch_size: 16, epochs: 56, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 16, epochs: 42, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 31, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 5}
    chmcnn: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.1, batch_size: 4, epochs: 76}
  cellcycle_go:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 16, epochs: 54}
    mvm: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.01, batch_size: 4, epochs: 69}
    mhm: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 16, epochs: 33}
    mbm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 21, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.01, batch_size: 4, epochs: 69, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 16, epochs: 33, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 21, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 10}
    chmcnn: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.1, batch_size: 4, epochs: 62}
  derisi_go:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 4, epochs: 15}
    mvm: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.3, weight_decay: 0, batch_size: 4, epochs: 49}
    mhm: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 31}
    mbm: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 15, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.3, weight_decay: 0, batch_size: 4, epochs: 49, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 31, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 15, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 20}
    chmcnn: {lr: 0.001, hidden_dim: 1000, layers: 3, dropout: 0.3, weight_decay: 0.1, batch_size: 4, epochs: 42}
  spo_go:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0.3, weight_decay: 0.01, batch_size: 16, epochs: 42}
    mvm: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.01, batch_size: 4, epochs: 80}
    mhm: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 24}
    mbm: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 17, volume_temperature: 20}
    mvm-t: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.5, weight_decay: 0.01, batch_size: 4, epochs: 80, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 24, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.0005, batch_size: 4, epochs: 17, volume_temperature: 20, taxonomy_weight: 1e-07, label_sample_percent: 10}
    chmcnn: {lr: 0.001, hidden_dim: 1000, layers: 3, dropout: 0.3, weight_decay: 0.1, batch_size: 4, epochs: 49}
  enron:
    boxe: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.3, weight_decay: 0.0005, batch_size: 16, epochs: 19}
    mvm: {lr: 0.0005, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 3}
    mhm: {lr: 0.0001, hidden_dim: 1750, layers: 2, dropout: 0.1, weight_decay: 0.01, batch_size: 16, epochs: 30}
    mbm: {lr: 0.0001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 20, volume_temperature: 10}
    mvm-t: {lr: 0.0005, hidden_dim: 500, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 3, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1750, layers: 2, dropout: 0.1, weight_decay: 0.01, batch_size: 16, epochs: 30, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 20, volume_temperature: 10, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.0001, hidden_dim: 500, layers: 2, dropout: 0.3, weight_decay: 0.01, batch_size: 4, epochs: 52}
  diatoms:
    boxe: {lr: 0.001, hidden_dim: 1750, layers: 3, dropout: 0.3, weight_decay: 0.001, batch_size: 4, epochs: 60}
    mvm: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 54}
    mhm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 16, epochs: 148}
    mbm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 43, volume_temperature: 10}
    mvm-t: {lr: 0.0001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.01, batch_size: 4, epochs: 54, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 16, epochs: 148, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 43, volume_temperature: 10, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.0001, hidden_dim: 500, layers: 3, dropout: 0.1, weight_decay: 0, batch_size: 4, epochs: 102}
  imclef07a:
    boxe: {lr: 0.001, hidden_dim: 1000, layers: 3, dropout: 0.1, weight_decay: 0.01, batch_size: 4, epochs: 2}
    mvm: {lr: 0.001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 7}
    mhm: {lr: 0.001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.001, batch_size: 16, epochs: 1}
    mbm: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.1, batch_size: 4, epochs: 15, volume_temperature: 2}
    mvm-t: {lr: 0.001, hidden_dim: 1000, layers: 3, dropout: 0, weight_decay: 0.001, batch_size: 4, epochs: 7, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.001, batch_size: 16, epochs: 1, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0001, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.1, batch_size: 4, epochs: 15, volume_temperature: 2, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.1, batch_size: 4, epochs: 22}
  imclef07d:
    boxe: {lr: 0.001, hidden_dim: 1750, layers: 2, dropout: 0.3, weight_decay: 0.01, batch_size: 4, epochs: 11}
    mvm: {lr: 0.001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 31}
    mhm: {lr: 0.001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 11}
    mbm: {lr: 0.0005, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 11, volume_temperature: 10}
    mvm-t: {lr: 0.001, hidden_dim: 1000, layers: 2, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 31, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mhm-t: {lr: 0.001, hidden_dim: 1750, layers: 2, dropout: 0, weight_decay: 0.01, batch_size: 16, epochs: 11, taxonomy_weight: 1e-07, label_sample_percent: 30}
    mbm-t: {lr: 0.0005, hidden_dim: 1750, layers: 3, dropout: 0, weight_decay: 0.05, batch_size: 4, epochs: 11, volume_temperature: 10, taxonomy_weight: 1e-07, label_sample_percent: 30}
    chmcnn: {lr: 0.001, hidden_dim: 500, layers: 2, dropout: 0.1, weight_decay: 0.1, batch_size: 4, epochs: 22}
