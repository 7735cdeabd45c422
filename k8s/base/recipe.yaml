# A placeholder: `make k8s RECIPE=...` puts your recipe here.
