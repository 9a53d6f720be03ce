PYTHON ?= python3
RECIPE ?= recipes/phc_membrane.toml
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt
LOWEST ?= .venv-lowest
QUICK := tests/test_dependencies.py tests/physics tests/recipe/test_recipe.py tests/tables/test_tables.py
QUICK += tests/io/test_folder.py tests/models/test_time_sign.py tests/solver/test_sensitivity.py
QUICK += tests/objectives/test_targets.py tests/fabrication/test_morphology.py
QUICK += tests/api/test_solve.py::test_a_film_has_the_powers_and_the_pole_of_its_closed_form
QUICK += tests/test_gallery.py::test_s_is_as_it_was
QUICK += tests/models/test_own_data.py::test_a_triangle_in_version_2_is_mirrored
QUICK += tests/tables/test_headers.py::test_touchstone_as_its_specification_allows

.PHONY: design test quick lowest lint dist wheel reference benchmark gallery models weights

design: .venv/installed
	$(BIN)/qnm-design run "$(RECIPE)"

test: .venv/installed-dev
	$(BIN)/pytest

quick: .venv/installed-dev
	$(BIN)/pytest $(QUICK)

# The test tools come second, so that they are recent and raise none of the lowest versions.
lowest:
	$(PYTHON) -m venv --clear "$(LOWEST)"
	"$(LOWEST)/bin/pip" install --quiet --disable-pip-version-check uv
	"$(LOWEST)/bin/uv" pip install --python "$(LOWEST)" --resolution lowest-direct --editable '.[cluster]'
	"$(LOWEST)/bin/uv" pip install --python "$(LOWEST)" hypothesis klayout psutil pytest pytest-xdist
	"$(LOWEST)/bin/pytest" $(QUICK)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

dist: .venv/installed-dev
	rm -rf dist
	$(BIN)/python -m build --quiet

wheel: dist
	PYTHON="$(PYTHON)" .ci/try-wheel dist/*.whl

reference: .venv/installed
	$(BIN)/python -m inverse_design.recipe.reference docs/recipes.md

benchmark: .venv/installed-bench
	$(BIN)/python -m benchmarks $(SECTIONS)

gallery: .venv/installed-dev
	$(BIN)/python -m benchmarks memory --out results/gallery

models: .venv/installed
	$(BIN)/python -m benchmarks.shipped

weights: .venv/installed
	$(BIN)/python -m benchmarks.weights

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed

.venv/installed-bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,bench]'
	touch $@ .venv/installed .venv/installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv
