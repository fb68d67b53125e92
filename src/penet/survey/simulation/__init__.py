"""A synthetic railway survey with known boxes, for the demo, tests and benchmarks."""
