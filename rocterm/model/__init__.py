"""Records, frames, aggregation and findings. Pure: no I/O, and no import of the other parts."""
