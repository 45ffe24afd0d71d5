"""Benchmarks of Lacuna beside its peers. docs/performance.md has the method."""
