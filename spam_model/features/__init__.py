"""From a read message to what a model weighs: tokens, labels and named evidence."""
