"""Each figure beside its baseline, measured in one run. `python -m benchmarks --help` lists them."""
