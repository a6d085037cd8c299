"""Thread traces: capture, decoding and per-instruction analysis."""
