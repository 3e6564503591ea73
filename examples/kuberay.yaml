# A RayCluster for KubeRay 1.6 or later. KubeRay keeps Ray's token in a secret that has the cluster's name.
# Build two images, and name them below:
#   from rayproject/ray:2.61.0-py314-cpu, with    uv pip install --system --torch-backend cpu '.[cluster]'
#   from rayproject/ray:2.61.0-py314-cu130, with  uv pip install --system '.[cluster,vllm]'
# For gated models:  kubectl create secret generic huggingface --from-literal=token="$HF_TOKEN"
# For a bucket, give each pod a serviceAccountName that may use it.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: stagewise
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 120
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        containers:
          - name: ray-head
            image: &cpu your-image/stagewise:0.1.0-cpu
            env: &environment
              - name: HF_TOKEN
                valueFrom: {secretKeyRef: {name: huggingface, key: token, optional: true}}
            resources:
              limits: {cpu: "8", memory: 32Gi}
  workerGroupSpecs:
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: &cuda your-image/stagewise:0.1.0-cuda
              env: *environment
              resources:
                limits: {cpu: "12", memory: 96Gi, nvidia.com/gpu: "1"}
    - groupName: multi-gpu  # for a model that does not fit one GPU
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: *cuda
              env: *environment
              resources:
                limits: {cpu: "44", memory: 320Gi, nvidia.com/gpu: "4"}
    - groupName: sandbox
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: *cpu
              env: *environment
              resources:
                limits: {cpu: "30", memory: 56Gi}
