# What every overlay shares. `make k8s` replaces the recipe and the images with yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [account.yaml, network.yaml, pod.yaml]
configMapGenerator:
  - name: covercube-recipe
    files: [recipe.yaml]
    options: {disableNameSuffixHash: true}
