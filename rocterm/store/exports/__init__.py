"""One writer for each format that `rocterm export` makes."""
