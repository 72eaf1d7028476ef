# The product. Sources are found by wildcard; code that nothing reaches is dropped when linking.

TRIPLE := $(ARCH)-linux-gnu
OPTIMIZE ?= -O2 -g
CLANG ?= clang
LIBRARIES := libbpf libelf libdw libpcre2-8 libtraceevent zlib liblzma
ON_DEMAND_LIBRARIES := capstone

# A newer compiler's new warning must not stop a user's build.
WERROR ?= $(if $(CI)$(wildcard local.mk),1)
WARNINGS := -Wall -Wextra $(if $(filter 1,$(WERROR)),-Werror)

ifeq ($(ARCH),$(HOST_ARCH))
BUILD ?= build
PKG_CONFIG := pkg-config
else
BUILD ?= build/$(ARCH)
SYSROOT := $(shell mk/fetch sysroot-$(ARCH))
$(if $(SYSROOT),,$(error no sysroot for $(ARCH); `make setup` installs the tools that fetch one))
CROSS_CC ?= $(filter ccache,$(CC)) $(TRIPLE)-gcc
override CC := $(CROSS_CC) --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib/$(TRIPLE)
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLE)/pkgconfig pkg-config
endif

ifeq ($(STATIC),1)
LIBRARIES += $(ON_DEMAND_LIBRARIES)
PKG_CONFIG += --static
override CPPFLAGS += -DSDTRACE_STATIC
override LDFLAGS += -static -s
endif

SOURCES := $(wildcard arch/*.c sdt/*.c src/*.c src/*/*.c src/*/*/*.c)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
ASSETS := $(wildcard src/*/assets/*)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
EMBEDDED := $(BUILD)/embedded_routines.o $(BUILD)/embedded_assets.o
GENERATED := $(EMBEDDED) $(BUILD)/syscall_names.o
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(GENERATED)

LIBRARY_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
C_FLAGS = -std=gnu11 -D_GNU_SOURCE -iquote . -iquote src $(LIBRARY_FLAGS) $(WARNINGS) $(CPPFLAGS)
SECTIONS := -ffunction-sections -fdata-sections
LINK_FLAGS = -Wl,--gc-sections -Wl,--as-needed $(LDFLAGS)
LINK_LIBRARIES = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -liberty -l:libunistring.a -lm $(LDLIBS)
BPF_FLAGS = -target bpf -O2 -mcpu=v3 -std=gnu11 -ffreestanding -iquote . -DTRACE_ARCH_$(ARCH) \
	$(WARNINGS) -idirafter $(SYSROOT)/usr/include/$(TRIPLE) -idirafter $(SYSROOT)/usr/include

# $(call remember,NAME,TEXT) names a file that changes only when TEXT does, so that a changed flag
# or a removed source is a reason to rebuild.
remember = $(shell f=$(BUILD)/$1.stamp; mkdir -p $(BUILD); \
	echo '$2' | cmp -s - $$f || echo '$2' >$$f; echo $$f)
FILES_STAMP := $(call remember,files,$(SOURCES) $(BPF_SOURCES) $(ASSETS))
FLAGS_STAMP := $(call remember,flags,$(OPTIMIZE) $(CPPFLAGS) $(CFLAGS) $(SYSROOT))

.PHONY: all clean
all: $(BUILD)/sdtrace

$(BUILD)/sdtrace: $(OBJECTS) $(FILES_STAMP)
	$(CC) $(LINK_FLAGS) -o $@ $(OBJECTS) $(LINK_LIBRARIES)

$(BUILD)/%.bpf.o: %.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/%.o: %.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(C_FLAGS) $(SECTIONS) $(OPTIMIZE) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/embedded_routines.o: $(BPF_OBJECTS)
$(BUILD)/embedded_assets.o: $(ASSETS)
$(EMBEDDED): $(BUILD)/%.o: mk/embed src/base/embedded.h $(FILES_STAMP)
	mk/embed $* $(filter $(BPF_OBJECTS) $(ASSETS),$^) >$(@:.o=.c)
	$(CC) $(C_FLAGS) $(SECTIONS) -c -o $@ $(@:.o=.c)

$(BUILD)/syscall_names.o: mk/syscall-names src/base/syscall_names.h
	$(CC) -dM -E -include asm/unistd.h -xc /dev/null | mk/syscall-names >$(@:.o=.c)
	$(CC) $(C_FLAGS) $(SECTIONS) -c -o $@ $(@:.o=.c)

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
