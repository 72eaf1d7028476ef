# make                build build/sdtrace          make test       run the tests (tests/README.md)
# make ARCH=aarch64   cross-build                  make test-full  the same, with the slow ones
# make static         one self-contained file      make lint       check format and style
# make setup          install the packages needed  make format     apply the format
# make demo           trace a real program         make fuzz       fuzz for FUZZ_SECONDS a target
# make install        into DESTDIR and PREFIX      make bench      compare with other tracers
# make deb            build a Debian package       make clean
#
# Settings of your own (CC, OPTIMIZE, WERROR=1) go in local.mk.

-include local.mk

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.DEFAULT_GOAL := all

HOST_ARCH := $(shell uname -m)
ARCH := $(HOST_ARCH)
# For a second make: every core, unless the user chose a number.
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

ifneq ($(filter setup,$(MAKECMDGOALS)),)
include mk/setup.mk
else
include mk/build.mk mk/test.mk mk/lint.mk mk/install.mk
endif
