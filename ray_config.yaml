# A cluster on AWS for `ray up ray_config.yaml`. docs/clusters.md says how to run a sweep on it.
# Before the first start:
#   1. Build the wheel that each node installs:  pip wheel --no-deps -w dist .
#   2. Make the token:                           RAY_AUTH_MODE=token ray get-auth-token --generate
#   3. Set the region, and an instance profile that may read your inputs and write your run folder.
cluster_name: stagewise
max_workers: 24
idle_timeout_minutes: 2
upscaling_speed: 1.0

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py311-gpu
  container_name: stagewise
  run_options: ["--ulimit nofile=65536:65536", "--env RAY_AUTH_MODE=token"]

head_node_type: head
available_node_types:
  head:
    # It runs only the driver, so it offers no CPUs to replicas or sandboxes.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16, GPU: 1}
    node_config:
      InstanceType: g6e.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 500, VolumeType: gp3}}]
      # IamInstanceProfile: {Name: your-profile}
  sandbox:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      InstanceType: c7i.8xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]

file_mounts:
  /home/ray/.ray/auth_token: ~/.ray/auth_token
  /home/ray/dist: ./dist

setup_commands:
  - pip install "$(ls /home/ray/dist/stagewise-*.whl)[cluster,vllm]"

head_start_ray_commands:
  - ray stop
  - >-
    RAY_AUTH_MODE=token ray start --head --port=6379 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_AUTH_MODE=token ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
