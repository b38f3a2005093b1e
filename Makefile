PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
COMMITTED := fixtures/apps/demo
LINKED_RUNTIME := $(COMMITTED)/deploy/server/b4run
RESEARCH := examples/research-assistant
MOVED := examples/langgraph-expenses
READY := $(VENV)/.ready
LIVE := $(VENV)/live
AEGRA := $(VENV)/aegra
AEGRA_PYTHON ?= 3.12
DOCS := $(VENV)/docs
# Node is only for tests and the site. Without it, the tests that need pyright are skipped.
NODE_TOOLS := $(if $(shell command -v npm),$(VENV)/node/.ready)

.PHONY: demo test test-floors test-provider-floors test-graph-floors test-live lint drift generate docs format bench lock

demo: $(READY)  ## Build the example app, serve it, and send it a request
	$(BIN)/b4c build --cwd fixtures/apps/demo
	$(BIN)/python fixtures/apps/demo/ask.py

test: $(READY) $(NODE_TOOLS)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(if $(COVERAGE),--cov --cov-report=)
	$(if $(COVERAGE),@echo "Line coverage: $$($(BIN)/coverage report --format=total)%")

test-floors: test-provider-floors test-graph-floors  ## The oldest packages that a bundle may install

test-provider-floors: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/floors
	$(BIN)/uv pip install --quiet --python $(VENV)/floors -r requirements-dev.txt --editable .
	$(BIN)/uv pip install --quiet --python $(VENV)/floors $$($(BIN)/python -m tests.models.floors)
	$(VENV)/floors/bin/pytest --numprocesses 2 --dist loadfile tests/models

test-graph-floors: $(READY) $(NODE_TOOLS)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/graph-floors
	$(BIN)/uv pip install --quiet --python $(VENV)/graph-floors --resolution lowest-direct \
		-r pyproject.toml -r tests/floors/requirements.txt
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile -p tests.floors.plugin \
		--server-python $(VENV)/graph-floors/bin/python $$(grep -v '^#' tests/floors/selection.txt)

test-live: $(READY) $(LIVE)/conda/bin/llama-server $(LIVE)/tiny.gguf  ## Real models: see docs/how-to/providers.md
	$(BIN)/pytest -rs tests/live/real_llama_cpp.py tests/live/real_providers.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

drift: $(READY)  ## Check the generated files that are committed
	$(BIN)/b4c typegen --check --cwd $(COMMITTED)
	$(BIN)/b4c build --check --cwd $(COMMITTED) --out deploy
	rm -rf $(VENV)/drift && $(BIN)/b4c init $(VENV)/drift/$(RESEARCH) --template research > /dev/null
	diff -ru -x '.*_cache' -x __pycache__ -x .b4 -x .env -x .venv -x reports -x tool-outputs \
		$(RESEARCH) $(VENV)/drift/$(RESEARCH)

generate: $(READY)  ## Write them again
	$(BIN)/b4c typegen --cwd $(COMMITTED)
	rm -rf $(LINKED_RUNTIME)  # a build neither writes nor deletes through a link
	$(BIN)/b4c build --cwd $(COMMITTED) --out deploy
	rm -r $(LINKED_RUNTIME) && ln -s ../../../../../runtime/b4run $(LINKED_RUNTIME)
	git ls-files -zco --exclude-standard $(RESEARCH) | xargs -0 rm -f  # init overwrites nothing, and a local .env must stay
	$(BIN)/b4c init $(RESEARCH) --template research > /dev/null
	rm -rf $(MOVED)/b4_config.py $(MOVED)/src/app $(MOVED)/src/b4_routes.pyi
	$(BIN)/b4c init --from-langgraph --cwd $(MOVED) > /dev/null
	$(BIN)/python -m b4c.cli.error_page fixtures/codes > docs/reference/errors.md
	$(BIN)/python -m docgen.api_page docs/reference/python-api.md
	$(BIN)/python -m docgen.cli_page docs/reference/cli.md

docs: $(READY) $(DOCS)/.ready  ## Build the manual as a site, in site/html. A broken link fails it
	$(BIN)/python -m docgen.site $(DOCS)/bin/zensical $(DOCS)/node_modules/@mermaid-js/tiny/dist/mermaid.tiny.js

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# Its packages go in a folder of their own, where neither the tests nor the measured servers find them.
bench: $(READY) $(AEGRA)/.ready  ## All of it, or some: make bench PARTS="compiler server"
	$(BIN)/uv pip install --quiet --python $(VENV) --target $(VENV)/bench --constraint requirements-dev.txt --group bench
	PYTHONPATH=$(VENV)/bench $(BIN)/python -m benchmarks $(PARTS)

lock: $(READY)  ## Pin the dependencies again, after a change to pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--group dev pyproject.toml --output-file requirements-dev.txt
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --no-header \
		--group docs --output-file docgen/requirements.txt
	$(BIN)/uv pip install --quiet --python $(VENV) -r requirements-dev.txt
	$(BIN)/python -m tests.checks.package_table

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "b4c needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' requirements-dev.txt)"
	$(BIN)/uv pip install --quiet --python $(VENV) --compile-bytecode -r requirements-dev.txt --editable .
	touch $@

$(VENV)/node/.ready: Makefile | $(READY)
	npm install --silent --no-save --no-package-lock --prefix $(VENV)/node pyright@1.1.414 @ag-ui/client@1.0.5 @modelcontextprotocol/client@2.6.0 @langchain/langgraph-sdk@1.17.0 @langchain/core@1.5.1 @langchain/react@1.1.0 react@19.3.1 react-test-renderer@19.3.1
	touch $@

# The site carries its own copy of Mermaid, which the theme would otherwise load from another host.
$(DOCS)/.ready: docgen/requirements.txt Makefile | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(DOCS)
	$(BIN)/uv pip install --quiet --python $(DOCS) -r docgen/requirements.txt
	npm install --silent --no-save --no-package-lock --prefix $(DOCS) @mermaid-js/tiny@12.4.0
	touch $@

# A peer of the benchmarks. It needs Python 3.12, and gets the same versions of LangChain and uvicorn as b4c.
$(AEGRA)/.ready: requirements-dev.txt | $(READY)
	$(BIN)/uv venv --quiet --clear --python $(AEGRA_PYTHON) $(AEGRA)
	$(BIN)/uv pip install --quiet --python $(AEGRA) --compile-bytecode --constraint requirements-dev.txt \
		aegra-api==0.11.0 langchain langchain-openai uvloop httptools
	touch $@

$(LIVE)/conda/bin/llama-server:
	micromamba create --quiet --yes --prefix "$(abspath $(LIVE))/conda" --channel conda-forge 'llama.cpp=*=cpu*'

$(LIVE)/tiny.gguf: tests/live/to_gguf.py | $(READY)
	$(BIN)/uv pip install --quiet --python $(VENV) --target $(LIVE)/packages --constraint requirements-dev.txt --group live
	PYTHONPATH=$(LIVE)/packages $(BIN)/python $< $@
