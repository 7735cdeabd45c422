# One run on a cluster that the Dask operator starts and removes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, job.yaml, gpu.yaml]
components: [../../pod]
