"""The public Python API: sources, their threads and the recorder."""
