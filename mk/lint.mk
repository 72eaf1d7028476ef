# Format and style, a file at a time, so that only what changed is checked again.

FOLDERS := $(wildcard arch bpf sdt src tests mk man completions .ci)
FILES ?= $(shell find $(FOLDERS) -type f ! -name '*.pyc' ! -path 'tests/fuzz/seeds/*')
with_first_line = $(shell awk 'FNR == 1 && /^\#!.*$1/ { print FILENAME } { nextfile }' \
	/dev/null $(filter-out %.c %.h %.py %.bt,$(FILES)))

# The programs that tests trace do odd things on purpose, so they are only formatted.
FORMATTED = $(filter %.c %.h %.cc,$(FILES))
TIDIED = $(filter-out tests/programs/%,$(filter %.c,$(FILES)))
PYTHON_FILES = $(filter %.py,$(FILES)) $(call with_first_line,python)
SHELL_FILES = $(filter %.bash,$(FILES)) $(call with_first_line,(\/| )(ba)?sh)
MAN_PAGES = $(filter man/%,$(FILES))

LINTED := $(BUILD)/lint
passed = @mkdir -p $(@D) && touch $@

.PHONY: lint format lint-files
lint:
	@$(MAKE) -s -k -Otarget $(PARALLEL) lint-files

format:
	$(if $(FORMATTED),@clang-format -i $(FORMATTED))

ifeq ($(MAKECMDGOALS),lint-files)
lint-files: $(FORMATTED:%=$(LINTED)/%.format) $(TIDIED:%=$(LINTED)/%.tidy) \
	$(PYTHON_FILES:%=$(LINTED)/%.python) $(SHELL_FILES:%=$(LINTED)/%.shell) \
	$(MAN_PAGES:%=$(LINTED)/%.man)
-include $(TIDIED:%=$(LINTED)/%.tidy.d)
endif

$(LINTED)/%.format: % .clang-format
	clang-format --dry-run --Werror $<
	$(passed)

tidy_flags = $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(C_FLAGS))
$(LINTED)/%.tidy: % .clang-tidy
	@mkdir -p $(@D)
	$(CLANG) $(tidy_flags) -MM -MP -MT $@ -MF $@.d $<
	clang-tidy --quiet $< -- $(tidy_flags) -fno-caret-diagnostics
	$(passed)

$(LINTED)/%.python: %
	pyflakes3 $<
	pycodestyle --max-line-length=100 $<
	$(passed)

$(LINTED)/%.shell: %
	shellcheck $<
	$(passed)

# Pages refer to each other, and are not installed yet.
$(LINTED)/%.man: %
	! mandoc -Tlint $< | grep -v 'referenced manual not found'
	$(passed)
