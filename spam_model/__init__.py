"""From the bytes of a message to its score, and from sorted mail to a model."""
