description: The paper's Table 5, the time of an epoch at one width. The paper does not say which. Run it with --cpus 1.
datasets: [expr_fun, cellcycle_fun, spo_fun, derisi_fun]
models: [mvm, mbm, mbm-t, chmcnn, boxe]
method: fixed
seeds: 1

parameters:
  hidden_dim: 500
  layers: 2
  batch_size: 4
  epochs: 2
