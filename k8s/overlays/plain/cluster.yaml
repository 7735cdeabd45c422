apiVersion: v1
kind: Service
metadata:
  name: covercube-scheduler
spec:
  selector: {dask.org/cluster-name: covercube, dask.org/component: scheduler}
  ports: [{name: tcp-comm, port: 8786, targetPort: tcp-comm}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: covercube-scheduler
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {dask.org/cluster-name: covercube, dask.org/component: scheduler}
  template:
    metadata:
      labels: {dask.org/cluster-name: covercube, dask.org/component: scheduler}
    spec:
      containers:
        - name: scheduler
          image: covercube
          command: [dask, scheduler, --host, $(POD_IP), --port, "8786",
                    --no-dashboard, --dashboard-address, "$(POD_IP):0"]
          ports: [{name: tcp-comm, containerPort: 8786}]
          readinessProbe: {tcpSocket: {port: tcp-comm}}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: covercube-worker
spec:
  replicas: 4
  selector:
    matchLabels: {dask.org/cluster-name: covercube, dask.org/component: worker}
  template:
    metadata:
      labels: {dask.org/cluster-name: covercube, dask.org/component: worker}
    spec:
      containers:
        - name: worker
          image: covercube
          command: [dask, worker, "tcp://covercube-scheduler:8786", --nthreads, "2",
                    --host, $(POD_IP), --no-dashboard, --dashboard-address, "$(POD_IP):0"]
          resources:
            requests: {cpu: "2", memory: 6Gi}
            limits: {memory: 6Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: covercube-gpu-worker
spec:
  selector:
    matchLabels: {dask.org/cluster-name: covercube, dask.org/component: gpu-worker}
  template:
    metadata:
      labels: {dask.org/cluster-name: covercube, dask.org/component: gpu-worker}
    spec:
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      containers:
        - name: worker
          image: covercube-cuda
          command: [dask, worker, "tcp://covercube-scheduler:8786", --nthreads, "2", --resources, GPU=1,
                    --host, $(POD_IP), --no-dashboard, --dashboard-address, "$(POD_IP):0"]
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {memory: 16Gi, nvidia.com/gpu: "1"}
