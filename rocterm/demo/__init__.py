"""The virtual GPU, and a workload that runs on it."""
