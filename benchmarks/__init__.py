"""Our models against their fastest peers: `python -m benchmarks`."""
