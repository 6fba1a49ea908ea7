# A lab's own machines, over SSH. See docs/cluster.md.
# Each needs rsync, and the same version of Python (3.11 or later) with venv; the head also needs tmux.
# A machine with a GPU needs a C compiler and Python's headers, for Triton.
# Edit the lines marked EDIT, then run `ray up cluster-lab.yaml` from this folder.
cluster_name: tune-hmc-lab

provider:
  type: local
  head_ip: 192.0.2.10  # EDIT
  worker_ips: [192.0.2.11, 192.0.2.12]  # EDIT

auth:
  ssh_user: me  # EDIT
  ssh_private_key: ~/.ssh/tune_hmc  # EDIT: it is copied to the head, so make a key for these machines alone

file_mounts:
  ~/tune_hmc/tune_hmc: tune_hmc
  ~/tune_hmc/search_spaces: search_spaces
  ~/tune_hmc/pyproject.toml: pyproject.toml
  ~/tune_hmc/constraints.txt: constraints.txt
  ~/tune_hmc/README.md: README.md
rsync_exclude: ["**/__pycache__"]

setup_commands: []  # the head's autoscaler would add these to a worker's own a second time
head_setup_commands: &setup
  - python3 -m venv ~/tune_hmc/env
  - grep -q tune_hmc/env ~/.bashrc || echo 'export PATH=~/tune_hmc/env/bin:$PATH' >> ~/.bashrc
  - ~/tune_hmc/env/bin/pip install --quiet --constraint ~/tune_hmc/constraints.txt ray==2.61.0 ~/tune_hmc
worker_setup_commands: *setup

# `ray stop` ends every Ray process of this user on the machine.
head_start_ray_commands:
  - ray stop
  # With the newer autoscaler, `ray up` succeeds but this provider's workers never start.
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --num-cpus=0 --num-gpus=0 --include-dashboard=false
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
