"""The C sources and their cffi bindings."""
