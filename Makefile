# The tests' own tools, which scripts/setup installs.
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo build test lint soak bench-service setup setup-test

# Starts the service, and sends it the Jacobi example.
demo: build
	@scripts/demo "$${CARGO_TARGET_DIR:-target}/release/halocline"

build: setup
	cargo build --locked --release --package halocline

test: lint
	cargo test --locked --workspace

lint: setup-test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

# Runs SOAK_JOBS jobs (1,000) under random kills. SOAK_SEED repeats a run's choices.
soak: setup-test
	cargo test --locked --workspace --test service -- --ignored --nocapture soak

bench-service: setup-test
	cargo bench --locked --package halocline --bench service

setup:
	@scripts/setup

setup-test:
	@scripts/setup test
