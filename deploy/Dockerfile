# From the repository's root:
#   docker build -f deploy/Dockerfile -t covercube .
#   docker build -f deploy/Dockerfile -t covercube-cuda --build-arg TORCH=cuda .
FROM python:3.11.13-slim-bookworm AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 libgomp1 \
    && rm -rf /var/lib/apt/lists/*
ENV PATH=/opt/covercube/bin:$PATH

FROM base AS build
ARG TORCH=cpu
ENV PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY constraints.txt .
# The usual torch brings its own CUDA libraries, so a GPU needs only the node's driver.
RUN python -m venv /opt/covercube \
    && if [ "$TORCH" = cpu ]; then \
        pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch torchvision; \
    fi
COPY pyproject.toml README.md ./
COPY catalog catalog
COPY pipelines pipelines
COPY engine engine
RUN pip install --constraint constraints.txt '.[s3]'

FROM base
COPY --from=build /opt/covercube /opt/covercube
RUN useradd --uid 10001 --no-create-home --home-dir /tmp covercube
# All that is written at run time goes under /tmp, so the root file system can be read-only.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER 10001
WORKDIR /tmp
CMD ["covercube", "--help"]
