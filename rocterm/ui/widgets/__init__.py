"""Widgets that know nothing of GPUs."""
