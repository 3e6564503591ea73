# A cluster on AWS for `ray up ray_config.yaml`. docs/clusters.md says how to run a sweep on it.
# Before the first start, in this folder and with Stagewise's environment active:
#   1. Install what `ray up` needs:              pip install boto3
#   2. Build the wheel that each node installs:  rm -rf dist && pip wheel --no-deps -w dist .
#   3. Write your HF_TOKEN, or an empty file:    install -Dm600 <(echo "$HF_TOKEN") ~/.config/stagewise/hf_token
#   4. Set the region, and make the two instance profiles that docs/clusters.md describes.
cluster_name: stagewise
max_workers: 28
idle_timeout_minutes: 2
upscaling_speed: 1.0
auth_mode: token  # `ray up` makes ~/.ray/auth_token if need be, and copies it to each node

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-cpu
  container_name: stagewise
  run_options:
    - --ulimit nofile=65536:65536
    - --env RAY_AUTH_MODE=token
    - --env HF_TOKEN_PATH=/home/ray/secrets/hf_token  # a file, since Ray logs these options

head_node_type: head
available_node_types:
  head:
    # It runs only the driver, so it offers no CPUs to replicas or sandboxes.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.2xlarge
      # The region's latest Ubuntu 24.04 with Docker and NVIDIA's driver.
      ImageId: &ubuntu resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: stagewise-head}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]
  gpu:
    min_workers: 0
    max_workers: 16
    resources: {CPU: 16, GPU: 1}
    docker: &cuda {worker_image: "rayproject/ray:2.61.0-py314-cu130"}  # the CUDA of vLLM's torch
    worker_setup_commands: &with_vllm
      - pip install uv && python -m uv pip install --compile-bytecode "$(ls /home/ray/dist/*.whl)[cluster,vllm]"
    node_config:
      InstanceType: g6e.4xlarge
      ImageId: *ubuntu
      IamInstanceProfile: &worker {Name: stagewise-worker}
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 500, VolumeType: gp3}}]
  multi-gpu:
    # For a model that does not fit one GPU.
    min_workers: 0
    max_workers: 4
    resources: {CPU: 48, GPU: 4}
    docker: *cuda
    worker_setup_commands: *with_vllm
    node_config:
      InstanceType: g6e.12xlarge
      ImageId: *ubuntu
      IamInstanceProfile: *worker
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 1000, VolumeType: gp3}}]
  sandbox:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 32}
    node_config:
      InstanceType: c7i.8xlarge
      ImageId: *ubuntu
      IamInstanceProfile: *worker
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}]

file_mounts:
  /home/ray/dist: ./dist
  /home/ray/secrets: ~/.config/stagewise

# A node type's own worker_setup_commands take the place of these.
setup_commands:
  - >-
    pip install uv && python -m uv pip install --compile-bytecode --torch-backend cpu
    "$(ls /home/ray/dist/*.whl)[cluster]"
head_setup_commands:
  - pip install boto3

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
