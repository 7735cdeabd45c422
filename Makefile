# Every target builds .venv first. RECIPE defaults to the demo, which is simulated on first use.
DEMO   := out/demo
RECIPE ?= $(DEMO)/recipe.yaml
BIN    := .venv/bin
READY  := .venv/.ready
STAGES := cube train forecast benchmark classify change run plan

.PHONY: setup demo test lint format bench pins $(STAGES)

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
