"""Mail that is kept and not delivered, with its envelope, in a file of its own."""
