"""Builds the bundled starter model, from public corpora and written/. Not part of the wheel."""
