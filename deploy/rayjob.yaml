# A search on Kubernetes, through KubeRay. Edit the lines marked EDIT, then: kubectl apply -f deploy/rayjob.yaml
# The head's disk goes with its pod, so the run lives in its backup. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: tune-hmc
spec:
  # EDIT: the bucket. The last three flags declare the workers below, so that the search can plan before they exist.
  entrypoint: >-
    tune-hmc search --preset full --out run --backup s3://EDIT/tune-hmc/full
    --max-workers 4 --worker-cpus 4 --gpu-memory 22
  backoffLimit: 3  # each new cluster goes on from the backup
  # KubeRay never retries once the head has not answered for five minutes. So the submitter must fail first, at once.
  submitterConfig: {backoffLimit: 0}
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # this Ray starts no head without a token. It takes KubeRay 1.6 or later
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: &image EDIT/tune-hmc:latest  # EDIT: built from deploy/Dockerfile
              envFrom:
                - secretRef: {name: tune-hmc-backup}  # EDIT: with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
              resources:
                requests: &head {cpu: "2", memory: 16Gi}
                limits: *head
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4  # EDIT
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  # Kubernetes keeps part of a g5.xlarge's 4 cores and 16 GiB for itself. Ray goes by the limits.
                  requests: {cpu: "3", memory: 12Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 12Gi, nvidia.com/gpu: "1"}
