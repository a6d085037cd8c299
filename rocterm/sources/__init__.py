"""Where batches come from: the engine, a watched process, or a file."""
