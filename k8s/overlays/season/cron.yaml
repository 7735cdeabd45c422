apiVersion: batch/v1
kind: CronJob
metadata:
  name: covercube-season
spec:
  # Weekly, since archives deliver a season some weeks after it ends. A run with nothing new reads no pixels.
  schedule: "17 3 * * 1"
  # The output's lock also refuses a run that is started in any other way.
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      podFailurePolicy:
        rules: [{action: FailJob, onExitCodes: {operator: In, values: [2]}}]
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: run
              image: covercube
              command: [covercube, run, /recipe/recipe.yaml, --workers, "4"]
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {memory: 8Gi}
