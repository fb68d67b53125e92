# Settings go in ARGS, as in: make train-fpen ARGS="data.root=VisDrone minutes=15"
BIN := .venv/bin
READY := .venv/.ready

.DEFAULT_GOAL := help
.PHONY: help setup demo labels-from-pointcloud compare-labels train-cpen train-fpen train-road predict evaluate locate \
	export sweep ablation simulate bench bench-gpu test lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-24s%s\n", $$1, $$2 }' Makefile
	@echo 'Pass settings as ARGS="key=value ...". ARGS=--help lists them.'

setup: $(READY) ## Build .venv and install the system libraries that Open3D needs

$(READY): .python-version pyproject.toml requirements.txt scripts/setup.sh
	bash scripts/setup.sh
	@touch $@

demo: setup ## Simulate a railway survey, then label, train, predict, score and map
	$(BIN)/penet demo $(ARGS)

labels-from-pointcloud: setup ## Turn marks and a point cloud into COCO, YOLO and VOC labels
	$(BIN)/penet labels $(ARGS)

compare-labels: setup ## Compare the labels from several clouds with those from a reference
	$(BIN)/penet compare-labels $(ARGS)

train-cpen: setup ## Train the network that finds clusters
	$(BIN)/penet train cpen $(ARGS)

train-fpen: setup ## Train the network that finds objects
	$(BIN)/penet train fpen $(ARGS)

train-road: setup ## Train the road segmenter, and write masks for MRM
	$(BIN)/penet train road $(ARGS)

predict: setup ## Detect objects in photos, videos or orthomosaics
	$(BIN)/penet predict $(ARGS)

evaluate: setup ## Score detections against labels
	$(BIN)/penet evaluate $(ARGS)

locate: setup ## Put each detected object once on a map
	$(BIN)/penet locate $(ARGS)

export: setup ## Write one file that predicts without torch
	$(BIN)/penet export $(ARGS)

sweep: setup ## Search for good settings, through W&B or on this machine
	$(BIN)/penet sweep $(ARGS)

ablation: setup ## Measure what CPEN, the hierarchical loss and MRM each add
	$(BIN)/penet ablation $(ARGS)

bench: setup ## Time every command on a small input and on one ten times as large
	$(BIN)/python benchmarks/commands.py $(or $(ARGS),runs/bench)

bench-gpu: setup ## Run the CUDA tests, then time and score the recipes; ARGS="VISDRONE_ROOT FOLDER"
	$(BIN)/python benchmarks/gpu.py $(ARGS)

simulate: setup ## Write a simulated railway survey
	$(BIN)/penet simulate $(ARGS)

test: setup ## Run the tests
	$(BIN)/pytest $(ARGS)

lint: setup ## Run ruff on all code and strict mypy on the source
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/typing/penet && ln -sf ../../../conf ../../../data_modules build/typing/penet/
	$(BIN)/mypy src/penet build/typing/penet/data_modules/
