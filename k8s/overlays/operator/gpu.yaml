apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: covercube-gpu
spec:
  cluster: covercube
  worker:
    replicas: 1
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: worker
          image: covercube-cuda
          command: [dask, worker, $(DASK_SCHEDULER_ADDRESS), --name, $(DASK_WORKER_NAME), --nthreads, "2",
                    --resources, GPU=1, --host, $(POD_IP), --no-dashboard, --dashboard-address, "$(POD_IP):0"]
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: "1"}
