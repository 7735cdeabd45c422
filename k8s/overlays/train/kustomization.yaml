# Fits the forecast model again, on one GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, job.yaml]
components: [../../pod]
