# Copies the settings of base/pod.yaml into each kind of pod. A patch cannot, since kustomize
# does not know how to merge lists inside the Dask operator's resources.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
replacements:
  - source: {kind: PodTemplate, fieldPath: template.spec.serviceAccountName}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.serviceAccountName]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.serviceAccountName]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.serviceAccountName]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.serviceAccountName]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.serviceAccountName
          - spec.cluster.spec.worker.spec.serviceAccountName
          - spec.cluster.spec.scheduler.spec.serviceAccountName
  - source: {kind: PodTemplate, fieldPath: template.spec.securityContext}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.securityContext]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.securityContext]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.securityContext]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.securityContext]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.securityContext
          - spec.cluster.spec.worker.spec.securityContext
          - spec.cluster.spec.scheduler.spec.securityContext
  - source: {kind: PodTemplate, fieldPath: template.spec.volumes}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.volumes]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.volumes]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.volumes]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.volumes]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.volumes
          - spec.cluster.spec.worker.spec.volumes
          - spec.cluster.spec.scheduler.spec.volumes
  - source: {kind: PodTemplate, fieldPath: template.spec.containers.0.securityContext}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.securityContext]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.securityContext]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.securityContext]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.containers.0.securityContext]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.containers.0.securityContext
          - spec.cluster.spec.worker.spec.containers.0.securityContext
          - spec.cluster.spec.scheduler.spec.containers.0.securityContext
  - source: {kind: PodTemplate, fieldPath: template.spec.containers.0.volumeMounts}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.volumeMounts]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.volumeMounts]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.volumeMounts]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.containers.0.volumeMounts]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.containers.0.volumeMounts
          - spec.cluster.spec.worker.spec.containers.0.volumeMounts
          - spec.cluster.spec.scheduler.spec.containers.0.volumeMounts
  - source: {kind: PodTemplate, fieldPath: template.spec.containers.0.envFrom}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.envFrom]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.envFrom]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.envFrom]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.containers.0.envFrom]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.containers.0.envFrom
          - spec.cluster.spec.worker.spec.containers.0.envFrom
          - spec.cluster.spec.scheduler.spec.containers.0.envFrom
  - source: {kind: PodTemplate, fieldPath: template.spec.containers.0.env}
    targets:
      - {select: {kind: Job}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.env]}
      - {select: {kind: Deployment}, options: {create: true}, fieldPaths: [spec.template.spec.containers.0.env]}
      - {select: {kind: CronJob}, options: {create: true}, fieldPaths: [spec.jobTemplate.spec.template.spec.containers.0.env]}
      - {select: {kind: DaskWorkerGroup}, options: {create: true}, fieldPaths: [spec.worker.spec.containers.0.env]}
      - select: {kind: DaskJob}
        options: {create: true}
        fieldPaths:
          - spec.job.spec.containers.0.env
          - spec.cluster.spec.worker.spec.containers.0.env
          - spec.cluster.spec.scheduler.spec.containers.0.env
