# Every target sets up what it needs on Debian or Ubuntu. docs/development/lab.md has the details.
.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help setup system-packages browser demo unit unit-playbooks unit-lab unit-pythons lint sanity \
	dist reference test test-full bench soak up down ssh scenario

SYSTEM_PACKAGES := ca-certificates debian-archive-keyring e2fsprogs gcc git libc6-dev mmdebstrap \
	netcat-openbsd openssh-client openssl qemu-system-x86 qemu-utils
VENV := .venv/.synced
LAB := PYTHONPATH=molecule exec .venv/bin/python -m lab
PYTEST := .venv/bin/pytest --quiet --numprocesses=auto --dist=worksteal
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Some machines set this, and then every start of pytest or Ansible compiles its sources anew.
unexport PYTHONDONTWRITEBYTECODE

# Only from the command line: a KUBECONFIG in the environment may be a cluster that matters.
option = $(if $(filter command line,$(origin $(2))),$(1) '$($(2))')
VERSION_OPTION := $(call option,--kubernetes,KUBERNETES)
GUEST_OPTIONS := $(VERSION_OPTION) $(call option,--image,IMAGE) $(call option,--binary,BINARY)
# With any of these, the test targets run only the scenarios that they select.
SELECTION := $(strip $(call option,--stage,STAGE) $(call option,--guest,GUEST) \
	$(call option,--scenario,SCENARIO) $(call option,--inventory,INVENTORY))
TEST_OPTIONS := $(GUEST_OPTIONS) $(call option,--kubeconfig,KUBECONFIG)
CHECKS := lint unit unit-playbooks unit-lab

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-15s %s\n", $$1, $$2 }' Makefile

demo: setup ## Boot a node and measure a pod with burst beside one without
	@$(LAB) demo $(VERSION_OPTION)

unit: $(VENV) ## Unit and property tests: the quick loop
	$(PYTEST) tests/unit -m 'not playbook' --ignore=tests/unit/benchmarks

unit-playbooks: $(VENV) ## The tests that run ansible-playbook against stand-in hosts
	$(PYTEST) tests/unit -m playbook

unit-lab: $(VENV) ## The tests of the lab, the soak and the benchmarks
	$(PYTEST) tests/lab tests/unit/benchmarks

lint: $(VENV) ## ruff, mypy and ansible-lint
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/ansible-lint

unit-pythons: $(VENV) ## The helper's unit tests on Python 3.9 and the newest
	$(LAB) unit

sanity: $(VENV) ## ansible-doc, ansible-test sanity and galaxy-importer on the package
	.venv/bin/pytest tests/install

dist: $(VENV) ## Build the tarball for Galaxy in dist/; REPOSITORY is its URL, by default git's origin
	@.venv/bin/python -m tools.package $(call option,--repository,REPOSITORY)

reference: $(VENV) ## Write the reference page from the specs and the code
	.venv/bin/python -m tools.reference

browser:
	@sh molecule/lab/files/install-packages.sh chromium

test: setup $(if $(SELECTION),,$(CHECKS)) ## lint, the unit tests, and the scenario default on one guest
	$(LAB) test $(or $(SELECTION),--stage default) $(TEST_OPTIONS)

test-full: setup browser $(if $(SELECTION),,$(CHECKS) unit-pythons sanity) ## Everything, or one STAGE
	$(LAB) test $(SELECTION) $(TEST_OPTIONS)

bench: setup ## Measure latency and cost on this machine's kernel; ARGS=--help lists the options
	@sh molecule/lab/files/install-packages.sh default-jdk-headless tomcat10-common
	@PYTHONPATH=molecule:tests/unit exec .venv/bin/python -m benchmarks $(ARGS)

# With its checkpoints, a longer soak would not fit into the two hours that the lab gives it.
soak: setup ## MINUTES (default 30, at most 40) of pod churn under faults; SEED replays a run; ARM=control
	@test '$(or $(MINUTES),30)' -ge 1 -a '$(or $(MINUTES),30)' -le 40 || { echo 'MINUTES must be 1 to 40' >&2; exit 2; }
	@case '$(or $(ARM),product)' in product | control | no-resize-handling) ;; \
	*) echo 'ARM must be product, control or no-resize-handling' >&2; exit 2 ;; esac
	export SOAK_ARM='$(or $(ARM),product)' SOAK_SEED='$(or $(SEED),$(shell date +%s))' SOAK_MINUTES='$(or $(MINUTES),30)'; \
	$(LAB) test --scenario soak $(SELECTION) $(TEST_OPTIONS)

up: setup ## Boot GUEST (default trixie) and keep it up
	@$(LAB) up $(or $(GUEST),trixie) $(GUEST_OPTIONS)

scenario: $(VENV) ## Run SCENARIO, or the default one, on the guests kept up
	@$(LAB) scenario $(or $(SCENARIO),default)

ssh: $(VENV) ## Open a shell in GUEST (default trixie)
	@$(LAB) ssh $(or $(GUEST),trixie)

down: $(VENV) ## Stop GUEST (default all that were kept up)
	@$(LAB) down $(GUEST)

setup: system-packages $(VENV) ## Install system packages and the virtual environment

system-packages:
	@sh molecule/lab/files/install-packages.sh $(SYSTEM_PACKAGES)

.cache/uv/bin/uv:
	@python3 -c 'import ensurepip' 2>/dev/null || sh molecule/lab/files/install-packages.sh python3-venv
	python3 -m venv .cache/uv
	.cache/uv/bin/pip install --quiet uv

$(VENV): pyproject.toml uv.lock | .cache/uv/bin/uv
	.cache/uv/bin/uv sync --frozen
	@touch $@
