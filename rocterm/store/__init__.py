"""Files: rocpd, other tools' traces, and exports."""
