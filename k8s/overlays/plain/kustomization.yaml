# One run on a Dask cluster, without the operator. Delete it when the Job is complete.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, job.yaml, cluster.yaml]
components: [../../pod]
