# Never applied: ../pod copies these settings into every pod.
apiVersion: v1
kind: PodTemplate
metadata:
  name: common
  annotations: {config.kubernetes.io/local-config: "true"}
template:
  spec:
    serviceAccountName: covercube
    securityContext:
      runAsNonRoot: true
      runAsUser: 10001
      seccompProfile: {type: RuntimeDefault}
    volumes:
      - {name: recipe, configMap: {name: covercube-recipe}}
      - {name: scratch, emptyDir: {}}
    containers:
      - name: covercube
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: recipe, mountPath: /recipe, readOnly: true}
          - {name: scratch, mountPath: /tmp}
        envFrom:
          - secretRef: {name: covercube-credentials, optional: true}
        env:
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: COVERCUBE_LOG, value: json}
          # Otherwise the numerical libraries start a thread for each core of the node.
          - {name: OMP_NUM_THREADS, valueFrom: {resourceFieldRef: {resource: requests.cpu}}}
