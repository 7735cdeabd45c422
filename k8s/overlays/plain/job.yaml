apiVersion: batch/v1
kind: Job
metadata:
  name: covercube
spec:
  backoffLimit: 6
  # A restarted run resumes. Exit status 2 is bad input, which another try cannot mend.
  podFailurePolicy:
    rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
  template:
    metadata:
      labels: {dask.org/cluster-name: covercube, dask.org/component: job-runner}
    spec:
      restartPolicy: Never
      containers:
        - name: run
          image: covercube
          command: [covercube, run, /recipe/recipe.yaml, --scheduler, "tcp://covercube-scheduler:8786"]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
