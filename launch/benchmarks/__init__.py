"""Side-by-side benchmarks: `python -m launch.benchmarks --help`. See docs/performance.md."""
