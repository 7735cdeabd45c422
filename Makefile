# Every target builds .venv first. RECIPE defaults to the demo, which is simulated on first use.
DEMO   := out/demo
RECIPE ?= $(DEMO)/recipe.yaml
BIN    := .venv/bin
READY  := .venv/.ready
TOOLS  := .tools/cluster
STAGES := cube train forecast benchmark classify change zones report run plan

.PHONY: setup demo test test-cluster test-outside test-wheel test-stac k8s lint format bench pins $(STAGES)

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	python3 -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(DEMO)/recipe.yaml: | $(READY)
	$(BIN)/covercube demo $(DEMO) --only-data

$(STAGES): $(READY) $(filter $(DEMO)/recipe.yaml,$(RECIPE))
	$(BIN)/covercube $@ "$(RECIPE)" $(ARGS)

demo: $(READY)
	$(BIN)/covercube demo $(DEMO)

test: $(READY)
	$(BIN)/pytest --quiet --numprocesses auto $(ARGS)

# Real MinIO, Dask and Kubernetes API servers on loopback. TRIALS sets the number of fault trials.
test-cluster: $(READY) $(TOOLS)/.ready
	$(BIN)/pytest --quiet -m server tests/cluster $(ARGS)

$(TOOLS)/.ready: | $(READY)
	rm -rf $(TOOLS)
	micromamba create --quiet --yes --prefix $(TOOLS) --channel conda-forge \
		minio-server 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd docker-compose
	$(BIN)/pip download --quiet --no-deps --dest $(TOOLS)/operator dask-kubernetes==2026.3.0
	touch $@

# GDAL and Chromium, on the stores and the report.
test-outside: $(READY)
	.ci/outside-tools
	$(BIN)/pytest --quiet -m server tests/outside $(ARGS)

test-wheel: $(READY)
	.ci/wheel

# A real stac-fastapi-pgstac server. It needs Debian's postgresql and postgresql-postgis.
test-stac: $(READY) .tools/pgstac/.ready
	$(BIN)/pytest --quiet -m server tests/sources $(ARGS)

.tools/pgstac/.ready:
	python3 -m venv --clear .tools/pgstac
	.tools/pgstac/bin/pip install --quiet stac-fastapi-pgstac==7.2.0 'pypgstac[psycopg]' uvicorn
	touch $@

k8s: $(READY)
	PATH="$$PATH:$(TOOLS)/bin" $(BIN)/python k8s/render.py "$(RECIPE)" "$(IMAGE)" "$(GPU_IMAGE)" out/k8s

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix --quiet .
	$(BIN)/ruff format .

# make bench ARGS="cube geomedian" runs only those.
bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Rewrites constraints.txt from the newest releases that pyproject.toml allows.
pins:
	python3 -m venv --clear .tools/pins
	.tools/pins/bin/pip install --quiet '.[dev]'
	.tools/pins/bin/pip freeze --exclude covercube > constraints.txt
