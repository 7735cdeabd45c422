# A scheduler, two workers and an S3 server on one machine. docs/cluster.md shows how to run a recipe on them.
name: covercube

x-covercube: &covercube
  image: covercube
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  tmpfs: ["/tmp:exec"]
  environment:
    AWS_ENDPOINT_URL: http://s3:9000
    AWS_ACCESS_KEY_ID: ${S3_KEY:?choose an access key for the S3 server}
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?choose a secret of at least 8 characters}
    AWS_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  volumes: ["${RECIPES:-.}:/recipe:ro"]

services:
  s3:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder in the data directory is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/covercube && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: ${S3_KEY}
      MINIO_ROOT_PASSWORD: ${S3_SECRET}
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["bucket:/data"]

  # Whoever can reach a scheduler can run code on its workers, so its port is not published.
  scheduler:
    <<: *covercube
    command: [dask, scheduler, --no-dashboard]

  worker:
    <<: *covercube
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "2", --no-dashboard]
    deploy: {replicas: 2}
    depends_on: [scheduler, s3]

  run:
    <<: *covercube
    profiles: [job]
    command: [covercube, run, /recipe/recipe.yaml, --scheduler, "tcp://scheduler:8786", --set, "output=s3://covercube/out"]
    depends_on: [worker]

volumes:
  bucket:
