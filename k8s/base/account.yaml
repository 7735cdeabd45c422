# It has no rights in the cluster. Annotate it to give the pods a cloud identity in place of keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: covercube
automountServiceAccountToken: false
