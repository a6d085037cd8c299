PYTHON ?= python3
BIN := .venv/bin

.PHONY: build lint test demo screenshots bench clean

build: .venv/installed build/Makefile
	@$(BIN)/cmake --build build --parallel 2 -- -s
	@$(BIN)/cmake --install build --prefix . >/dev/null

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[demo,isa,dev]'
	@touch $@

build/Makefile: | .venv/installed
	$(BIN)/cmake -S . -B build -G 'Unix Makefiles' --log-level=WARNING \
		-DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_RULE_MESSAGES=OFF -DROCTERM_WERROR=ON

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2

demo: build
	$(BIN)/rocterm demo

bench: build
	$(BIN)/python -m tests.bench

clean:
	rm -rf .venv build dist rocterm/lib rocterm/styles
