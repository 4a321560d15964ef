# `make` builds the report when the config, its data or the date calls for it. `make gate` also fails on a failed
# verdict. ARGS adds options: make gate ARGS='--as-of 2026-03-31'
ROCREPORT ?= rocreport

.PHONY: report gate FORCE
report: out/manifest.json

gate: report
	$(ROCREPORT) check out

# out.args holds the command that wrote `out`, so another command runs the job again.
command = $(ROCREPORT) run config.yaml --out out --exit-zero --depfile out.d $(ARGS)
quoted_command = '$(subst ','\'',$(command))'
changed := $(shell test -f out.d && printf '%s\n' $(quoted_command) | cmp -s - out.args || echo FORCE)

out/manifest.json: config.yaml $(changed)
	@: > out.args
	$(command)
	@printf '%s\n' $(quoted_command) > out.args

-include out.d
