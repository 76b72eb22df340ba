"""The settings, the kinds of value that they take, and the file that they come from."""
