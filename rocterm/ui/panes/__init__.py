"""The live panes. Each has `show`, which takes what is to be drawn."""
