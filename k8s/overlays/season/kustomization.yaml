# Adds each new season and reissues the forecast.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base, cron.yaml]
components: [../../pod]
