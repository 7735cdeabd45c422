# The operator labels these pods with the cluster's name, and gives them DASK_SCHEDULER_ADDRESS.
apiVersion: kubernetes.dask.org/v1
kind: DaskJob
metadata:
  name: covercube
spec:
  job:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: run
          image: covercube
          command: [covercube, run, /recipe/recipe.yaml, --scheduler, $(DASK_SCHEDULER_ADDRESS)]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
  cluster:
    spec:
      worker:
        replicas: 4
        spec:
          containers:
            - name: worker
              image: covercube
              command: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nthreads, "2",
                        --host, $(POD_IP), --no-dashboard, --dashboard-address, "$(POD_IP):0"]
              resources:
                requests: {cpu: "2", memory: 6Gi}
                limits: {memory: 6Gi}
      scheduler:
        spec:
          containers:
            - name: scheduler
              image: covercube
              command: [dask, scheduler, --host, $(POD_IP), --port, "8786",
                        --no-dashboard, --dashboard-address, "$(POD_IP):0"]
              ports: [{name: tcp-comm, containerPort: 8786, protocol: TCP}]
              readinessProbe: {tcpSocket: {port: tcp-comm}}
              resources:
                requests: {cpu: "1", memory: 1Gi}
                limits: {memory: 1Gi}
        service:
          type: ClusterIP
          selector: {dask.org/cluster-name: covercube, dask.org/component: scheduler}
          ports: [{name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}]
