"""The structure of a message: its header fields, its parts and their encodings."""
