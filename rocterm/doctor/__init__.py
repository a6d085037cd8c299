"""What `rocterm doctor` checks."""
