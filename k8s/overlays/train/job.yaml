apiVersion: batch/v1
kind: Job
metadata:
  name: covercube-train
spec:
  backoffLimit: 6
  # Training resumes from its last epoch. Exit status 2 is bad input, which another try cannot mend.
  podFailurePolicy:
    rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
  template:
    spec:
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: train
          image: covercube-cuda
          command: [covercube, train, /recipe/recipe.yaml, --workers, "4"]
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: "1"}
