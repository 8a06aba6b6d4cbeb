"""Every figure in docs/benchmarks.md, beside its target. Needs ../shared."""
