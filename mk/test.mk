# Unit tests and fuzz targets. Both link one archive of the product, built with the sanitizers.

CHECKED := $(BUILD)/checked
CHECKED_CC ?= $(filter ccache,$(CC)) $(CLANG)
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all \
	-fsanitize-address-globals-dead-stripping
# The sanitizers of older compilers crash in a PIE where the kernel randomises many address bits.
CHECKED_LINK = $(CLANG) $(SANITIZE) -no-pie -fuse-ld=lld $(LINK_FLAGS)

UNIT_SOURCES := $(wildcard tests/unit/*_test.c)
FUZZ_SOURCES := $(wildcard tests/fuzz/*_fuzz.c)
SUPPORT_SOURCES := $(filter-out $(UNIT_SOURCES) $(FUZZ_SOURCES), \
	$(wildcard tests/unit/*.c tests/fuzz/*.c))
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(CHECKED)/%)
FUZZERS := $(FUZZ_SOURCES:%.c=$(CHECKED)/%)
CHECKED_OBJECTS := $(patsubst %.c,$(CHECKED)/%.o,$(filter-out src/main.c,$(SOURCES)) \
	$(SUPPORT_SOURCES))

$(CHECKED)/%.o: %.c
	@mkdir -p $(@D)
	$(CHECKED_CC) $(C_FLAGS) $(SECTIONS) $(SANITIZE) -fsanitize=fuzzer-no-link -O1 \
		-gline-tables-only -fno-omit-frame-pointer -MMD -MP -c -o $@ $<

$(CHECKED)/all.a: $(CHECKED_OBJECTS) $(GENERATED) $(FILES_STAMP)
	@rm -f $@
	@$(AR) qcsT $@ $(filter %.o,$^)

$(UNIT_TESTS): %: %.o $(CHECKED)/all.a
	$(CHECKED_LINK) -o $@ $^ $(LINK_LIBRARIES)

$(FUZZERS): %: %.o $(CHECKED)/all.a
	$(CHECKED_LINK) -fsanitize=fuzzer -o $@ $^ $(LINK_LIBRARIES)

FUZZ_SECONDS ?= 60

# The runner has make build what it needs, on every core.
.PHONY: test test-full unit fuzz bench
test:
	@tests/run --all

test-full:
	@tests/run --all --full

unit:
	@tests/run --unit

fuzz:
	@tests/run --fuzz --verbose --fuzz-seconds $(FUZZ_SECONDS) $(FUZZ)

bench:
	@tests/bench/run $(ROWS)

unit-%: $(CHECKED)/tests/unit/%_test
	$< $(ONLY)

-include $(CHECKED_OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(FUZZERS:=.d)
