"""Other processes: finding, reading, launching and loading into them."""
