# make -j report   Run each models/NAME.yaml into out/NAME, then write out/index.html. Fails if a model could not be run.
# make -j          The same, then fail with the worst exit code: a failed, undetermined or overdue model counts too.
# Only the models whose config, policy, data or date calls for it are run again.
# ARGS adds options to each run, and INDEX_ARGS to the index: make ARGS='--as-of 2026-03-31' INDEX_ARGS='--language ja'
ROCREPORT ?= rocreport

# A config that make could not name would be left out in silence.
misnamed := $(shell find -L models -name '.*' -prune -o \( -iname '*.yaml' -o -iname '*.yml' \) -print \
	| LC_ALL=C grep -vE '^models/([^[:space:][:punct:]]|[_.+-])+\.yaml$$')
$(if $(misnamed),$(error Name each config models/NAME.yaml, with only letters, digits and _.+- in NAME: $(misnamed)))
MODELS := $(sort $(patsubst models/%.yaml,%,$(wildcard models/*.yaml)))
$(if $(MODELS),,$(error There is no config in models/))

MAKEFLAGS += --no-builtin-rules
.PHONY: gate report FORCE

gate: build/index
	@exit $$(cat build/index.exit-code)

report: build/index
	@$(foreach model,$(MODELS),test ! -e out/$(model)/error.json &&) true

# A stamp in build/ contains the command that wrote it, so another command runs the job again.
quote = '$(subst ','\'',$(1))'
write_stamp = printf '%s\n' $(call quote,$(1)) > $@
force_if_changed = $(shell printf '%s\n' $(call quote,$(2)) | cmp -s - $(1) || echo FORCE)

run_command = $(ROCREPORT) run models/$(1).yaml --out out/$(1) --exit-zero --record-error --depfile build/$(1).rules $(ARGS)
$(foreach model,$(MODELS),$(eval \
	build/$(model).run: $(call force_if_changed,build/$(model).run,$(call run_command,$(model)))))

# A model that cannot be run leaves out/NAME/error.json, which the index shows; any other error stops make.
# Without rules from the run, as after a bad config or a database outage, there is no stamp and the next make retries.
# The first line of the rules names the output files, and the stamp replaces them.
build/%.run: models/%.yaml
	@mkdir -p build && rm -f $@ build/$*.rules build/$*.d
	$(call run_command,$*) || test -e out/$*/error.json
	@if test -e build/$*.rules; then \
		{ echo '$@: \'; tail -n +2 build/$*.rules; } > build/$*.d && $(call write_stamp,$(call run_command,$*)); \
	fi

-include $(MODELS:%=build/%.d)

# The date is in the stamp because a run becomes overdue with time.
index_command = $(ROCREPORT) index $(MODELS:%=out/%) --out out $(INDEX_ARGS)
index_key := $(shell date +%F) $(index_command)
build/index: $(MODELS:%=build/%.run) $(call force_if_changed,build/index,$(index_key)) \
		$(if $(wildcard out/index.csv),,FORCE)
	@rm -f $@ out/index.csv
	$(index_command); echo $$? > build/index.exit-code; test -e out/index.csv
	@$(call write_stamp,$(index_key))
