# `make setup GOAL...`. The other makefiles ask the installed tools for their flags, so a second
# make reads them once the packages are there. That also keeps the order under -j.

LATER_GOALS := $(filter-out setup,$(MAKECMDGOALS))

PACKAGE_GROUPS := libraries build demo
ifneq ($(filter-out all demo install,$(or $(LATER_GOALS),test))$(filter-out $(HOST_ARCH),$(ARCH)),)
PACKAGE_GROUPS += unit guest test cross-from-$(HOST_ARCH)
endif
ifneq ($(filter lint format,$(or $(LATER_GOALS),lint)),)
PACKAGE_GROUPS += lint
endif
ifneq ($(filter test-full,$(LATER_GOALS)),)
PACKAGE_GROUPS += full
endif
ifneq ($(filter bench,$(LATER_GOALS)),)
PACKAGE_GROUPS += bench
endif

.PHONY: setup $(LATER_GOALS)
setup:
	@mk/setup $(PACKAGE_GROUPS)
	@$(if $(LATER_GOALS),$(MAKE) $(PARALLEL) $(LATER_GOALS))

$(LATER_GOALS): setup
	@:
