"""The model: its wide and deep parts, its score with the reasons, and its file."""
