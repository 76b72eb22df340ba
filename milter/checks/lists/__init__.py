"""The allow and block lists: from the config, from files, and from the store."""
