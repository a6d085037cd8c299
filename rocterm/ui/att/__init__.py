"""The screens for thread traces and kernel listings."""
