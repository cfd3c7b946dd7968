# Each target sets up what it needs. `gate` needs only Rust, a C compiler and make, and `test`
# installs Debian's packages for C and C++.

TARGET := $(or $(CARGO_TARGET_DIR),target)
GINPROOF := cargo run --quiet --package ginproof --
# Where `ginproof doctor --install` puts the tools that the machine lacks.
export PATH := $(PATH):$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ginproof/tools/bin

.PHONY: all tools gate gate-framework test test-real test-gpu bench lint

# The program and the loadable libraries, in target/release.
all:
	cargo build --release --workspace --features ginproof-rma-verbs/hw
	@# Cargo allows no hyphen in a library's name, and NCCL looks for libnccl-rma-NAME.so.
	@cd $(TARGET)/release && for file in libginproof_rma_*.so; do \
		for host in nccl rccl; do ln -sf $$file lib$$host-rma-$${file#libginproof_rma_}; done; \
	done

# The build has a line of its own so that it shows its progress: the first one takes minutes.
tools:
	@cargo build --package ginproof
	@$(GINPROOF) doctor --install >/dev/null

gate: tools
	$(GINPROOF) gate

# The line floors of the crates that the gate itself rests on. They must hold without the slowest
# tests of the engines and of the plugin check, which `make test` runs.
gate-framework: tools
	@scripts/test-packages.sh
	$(GINPROOF) coverage --profile framework --out $(TARGET)/ginproof-framework -- \
		--skip backend::cargo::tests:: --skip ___rebuild_ --skip by_diff_2 --skip of_a_rebuild \
		--skip clang_gives_each_trap --skip shm_under_chaos_keeps --skip the_starter_passes_even_strictly

# Not after `tools`: its build has other features, and each would undo part of the other.
test:
	@scripts/test-packages.sh
	cargo test --workspace --no-run
	@$(TARGET)/debug/ginproof doctor --install >/dev/null
	cargo nextest run --workspace --config-file scripts/nextest.toml
	cargo test --workspace --doc

# What needs big downloads or system packages. ONLY=NAME runs scripts/real/NAME*.sh alone,
# and EXCEPT='NAME...' leaves those out.
test-real: tools
	@scripts/each.sh $(filter-out $(EXCEPT:%=scripts/real/%%),$(wildcard scripts/real/$(ONLY)*.sh))

# Needs an NVIDIA GPU.
test-gpu:
	scripts/gpu.sh

bench: tools
	@scripts/each.sh scripts/bench/$(ONLY)*.sh

lint:
	cargo fmt --all --check
	@# Clippy checks the tests too. With these flags, `cargo doc` uses this work again.
	cargo check --workspace --all-features --locked
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --workspace --all-features --no-deps
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
