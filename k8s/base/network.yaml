# Whoever can reach a Dask scheduler or worker can run code on it, so only the cluster's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: covercube
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: covercube}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: covercube}
