# Ways to get the product out of the checkout.

PREFIX ?= /usr/local
SHARE := $(PREFIX)/share
ZSH_COMPLETIONS ?= $(SHARE)/zsh/site-functions

# SOURCE:DESTINATION, for everything but the binary.
in_folder = $(foreach file,$(wildcard $1),$(file):$2/$(notdir $(file)))
DATA_FILES := $(foreach n,1 5 7 8,$(call in_folder,man/*.$n,$(SHARE)/man/man$n)) \
	$(call in_folder,README.md CHANGELOG.md LICENSE docs/*.md,$(SHARE)/doc/sdtrace) \
	$(foreach file,$(shell find examples -type f 2>/dev/null),$(file):$(SHARE)/doc/sdtrace/$(file)) \
	$(addsuffix :$(SHARE)/bash-completion/completions/sdtrace,$(wildcard completions/*.bash)) \
	$(addsuffix :$(ZSH_COMPLETIONS)/_sdtrace,$(wildcard completions/*.zsh completions/_sdtrace))

.PHONY: install uninstall deb static demo
install: $(BUILD)/sdtrace
	install -D $< "$(DESTDIR)$(PREFIX)/bin/sdtrace"
	@set -e; for pair in $(DATA_FILES); do \
		install -D -m 644 "$${pair%%:*}" "$(DESTDIR)$${pair#*:}"; done

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/sdtrace"
	@set -e; for pair in $(DATA_FILES); do rm -f "$(DESTDIR)$${pair#*:}"; done
	@[ ! -d "$(DESTDIR)$(SHARE)/doc/sdtrace" ] || \
		find "$(DESTDIR)$(SHARE)/doc/sdtrace" -type d -empty -delete

deb: $(BUILD)/sdtrace
	$(if $(SYSROOT),$(error a package is built on its own architecture; `make static` can cross-build))
	rm -rf $(BUILD)/package $(BUILD)/*.deb
	$(MAKE) install DESTDIR=$(BUILD)/package PREFIX=/usr \
		ZSH_COMPLETIONS=/usr/share/zsh/vendor-completions
	mk/deb $(BUILD)/package $(BUILD) $(ON_DEMAND_LIBRARIES)

static:
	$(MAKE) $(PARALLEL) BUILD=$(BUILD)/static STATIC=1

demo: $(BUILD)/sdtrace
	@mk/demo $<
