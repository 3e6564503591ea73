# A RayCluster for KubeRay 1.5 or later. Build an image with `pip install '.[cluster,vllm]'`, and name it below.
# KubeRay keeps the token in a secret that has the cluster's name.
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
            image: &image your-image/stagewise:0.1.0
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
              image: *image
              resources:
                limits: {cpu: "12", memory: 96Gi, nvidia.com/gpu: "1"}
    - groupName: sandbox
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-worker
              image: *image
              resources:
                limits: {cpu: "30", memory: 64Gi}
