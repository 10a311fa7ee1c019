"""PyTorch and RecTools baselines, run as subprocesses in an environment of their own.

    PYTHON -m launch.benchmarks.peers.NAME '{"setting": value, ...}'

Each prints one JSON object as its last line. None imports jplcont or JAX.
"""
