PYTHON ?= python3
BIN := .venv/bin
PROTO_OUT ?= proto
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo test test-slow test-all soak bench programs lint proto proto-check pin

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet --constraint constraints.txt uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[local,postgres]' --group dev
	touch $@

demo: install
	$(BIN)/roost demo

test: install
	$(BIN)/pytest -m 'not programs and not slow'

test-slow: install
	$(BIN)/pytest -m 'programs or slow'

test-all: test test-slow

soak: install
	$(BIN)/python -m tests.simulation
	SOAK=1 $(BIN)/pytest -s -m soak

# What `make test-all` needs and pip cannot supply. It takes micromamba.
programs: .tools/installed .tools/bin/llama-server .tools/bin/tritonserver

.tools/installed: | install
	test -d .tools/conda-meta || micromamba create --quiet --yes --prefix $(CURDIR)/.tools
	micromamba install --quiet --yes --prefix $(CURDIR)/.tools --channel conda-forge \
		docker-compose etcd grpcurl kubernetes-client kubernetes-server postgresql seaweedfs
	$(BIN)/python -m venv .tools/torch && .tools/torch/bin/pip install --quiet torch==2.13.0
	touch $@

# Each has a folder of its own, so that its libraries meet no other program's.
.tools/bin/llama-server: | .tools/installed
	micromamba create --quiet --yes --prefix $(CURDIR)/.tools/llamacpp --channel conda-forge 'llama.cpp=9222=cpu*'
	ln -sf ../llamacpp/bin/llama-server $@

.tools/bin/tritonserver: | .tools/installed
	examples/triton/install.sh .tools/triton
	ln -sf ../triton/bin/tritonserver $@

bench: install programs
	for each in protocol scale wide startup cli gateway wake loads page jobs; do echo "== $$each"; $(BIN)/python -m benchmarks.$$each || exit; done

lint: install proto-check
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

proto: install
	$(BIN)/python -m grpc_tools.protoc --proto_path=proto --python_out=$(PROTO_OUT) --grpc_python_out=$(PROTO_OUT) \
		--mypy_out=quiet:$(PROTO_OUT) --mypy_grpc_out=quiet:$(PROTO_OUT) $$(find proto -name '*.proto' | sort)

proto-check: install
	@fresh=$$(mktemp -d) && trap 'rm -r $$fresh' EXIT && $(MAKE) --silent proto PROTO_OUT=$$fresh && \
		diff --recursive --brief -x '*.proto' -x '__*' -x py.typed $$fresh/roost_proto proto/roost_proto || \
		{ echo 'The generated code is stale: run `make proto`.'; exit 1; }

pin:
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt
