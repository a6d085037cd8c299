"""One reader for each kind of file. Each gives a Replay for every process that it finds."""
