"""rocterm: a live terminal profiler for AMD GPU jobs."""

__version__ = "0.1.0"
