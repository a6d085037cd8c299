"""The Textual screens. They see frames and send commands."""
