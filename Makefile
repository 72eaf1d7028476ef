-include local.mk

BUILD ?= build
OPTIMIZE ?= -O2 -g
CLANG ?= clang
LIBRARIES := libbpf libelf libdw libpcre2-8 libtraceevent zlib liblzma

SOURCES := $(wildcard arch/*.c sdt/*.c src/*.c src/*/*.c src/*/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
BPF_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard bpf/*.bpf.c))

CPPFLAGS += -D_GNU_SOURCE -iquote . -iquote src $(shell pkg-config --cflags $(LIBRARIES))
CFLAGS += -std=gnu11 $(OPTIMIZE) -Wall -Wextra -Werror -ffunction-sections -fdata-sections
LDFLAGS += -Wl,--gc-sections -Wl,--as-needed
LDLIBS += $(shell pkg-config --libs $(LIBRARIES)) -liberty -l:libunistring.a -lm

$(BUILD)/sdtrace: $(OBJECTS)
	$(CC) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(OBJECTS:.o=.d)
