# Spot GPU workers on AWS, under a small head that runs no trials. See docs/cluster.md.
# `tune-hmc aws-setup` writes a filled-in copy of it. Or edit the lines marked EDIT, and run `ray up` from this folder.
Fill in the lines marked EDIT, then delete this line: true  # until then, `ray up` stops here

cluster_name: tune-hmc
max_workers: 8  # EDIT: the most workers that you will pay for, here and below
upscaling_speed: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2  # EDIT
  availability_zone: us-west-2a,us-west-2b,us-west-2c  # EDIT
  cache_stopped_nodes: false  # terminate nodes; stopped ones keep their disks, and their bill

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/EDIT.pem  # EDIT: of the key pair below. It is copied to the head, so use it for nothing else

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # EDIT: your region's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)", with driver 580 or later
      ImageId: &image ami-EDIT
      # EDIT: without a group of your own, Ray opens SSH to the world, whatever else this file says
      SecurityGroupIds: &groups [sg-EDIT]
      # EDIT: without a profile of your own, Ray gives the head full rights over EC2 and S3
      IamInstanceProfile: {Arn: "arn:aws:iam::EDIT:instance-profile/tune-hmc-head"}
      # EDIT: without a key pair of your own, Ray creates one in your account, and leaves it there
      KeyName: &key EDIT
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 120, VolumeType: gp3}
      # A node that nobody uses shuts itself down: a GPU worker after 10 minutes, and the head after 60.
      # This runs at the first boot and needs nothing of Ray, so it outlives Ray, a failed `ray up` and a restart.
      UserData: &idle_watch |
        #!/bin/bash
        sudo tee /usr/local/bin/tune-hmc-idle >/dev/null <<'WATCH'
        #!/bin/bash
        has_login() { ss -Htn state established sport = :22 | grep -q .; }
        has_program() { pgrep -u ubuntu -af 'python|tune-hmc' | grep -qv /ray/; }
        has_worker() { ss -Htn state established sport = :6379 | sed -E 's/:[0-9]+( |$)/ /g' | awk '$3 != $4' | grep -q .; }
        is_worker() { pgrep -x raylet >/dev/null && ! pgrep -x gcs_server >/dev/null; }
        nvidia-smi -L >/dev/null 2>&1 && limit=10 || limit=60
        for ((idle = 0; idle < limit; idle++)); do
          sleep 60
          if has_login || has_program || has_worker || is_worker; then idle=-1; fi
        done
        shutdown -h now
        WATCH
        sudo tee /etc/systemd/system/tune-hmc-idle.service >/dev/null <<'UNIT'
        [Service]
        ExecStart=/bin/bash /usr/local/bin/tune-hmc-idle
        Restart=on-failure
        [Install]
        WantedBy=multi-user.target
        UNIT
        sudo systemctl enable --now tune-hmc-idle
  gpu:
    min_workers: 0
    max_workers: 8  # EDIT
    # A search reads these two lines, so that it can plan before any worker exists. Keep them true to InstanceType.
    resources: {CPU: 4, GPU: 1}
    labels: {tune-hmc/gpu-memory-gib: "22"}
    node_config:
      InstanceType: g5.xlarge
      # A new account's quota for these is 0. See docs/cluster.md.
      InstanceMarketOptions: {MarketType: spot}
      ImageId: *image
      SecurityGroupIds: *groups
      KeyName: *key
      BlockDeviceMappings: *disk
      UserData: *idle_watch
      InstanceInitiatedShutdownBehavior: terminate  # the head only stops, and keeps its disk

file_mounts:
  ~/tune_hmc/tune_hmc: tune_hmc
  ~/tune_hmc/search_spaces: search_spaces
  ~/tune_hmc/pyproject.toml: pyproject.toml
  ~/tune_hmc/constraints.txt: constraints.txt
  ~/tune_hmc/README.md: README.md
rsync_exclude: ["**/__pycache__"]

initialization_commands: [*idle_watch]  # for a head that an earlier version of this file has launched
# These replace Ray's defaults, which install a nightly Ray and open the dashboard on every address.
setup_commands: []  # the head's autoscaler would add these to a worker's own a second time
head_setup_commands: &setup
  # A fresh image is busy updating itself. `install` can wait for its lock, but `update` has to try again.
  - for attempt in $(seq 60); do sudo apt-get update -qq && break; sleep 10; done
  # Triton builds its launcher with a C compiler and Python's headers.
  - >-
    sudo DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -qq
    build-essential python3-dev python3-venv tmux
  - python3 -m venv ~/tune_hmc/env
  - grep -q tune_hmc/env ~/.bashrc || echo 'export PATH=~/tune_hmc/env/bin:$PATH' >> ~/.bashrc
  # The image's own cuDNN would take the place of the one that torch brings.
  - grep -q 'unset LD_LIBRARY_PATH' ~/.bashrc || echo 'unset LD_LIBRARY_PATH' >> ~/.bashrc
  - ~/tune_hmc/env/bin/pip install --quiet --constraint ~/tune_hmc/constraints.txt ray==2.61.0 boto3 ~/tune_hmc'[text]'
worker_setup_commands: *setup
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
