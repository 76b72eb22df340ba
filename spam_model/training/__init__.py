"""Training. Only this package may import the libraries of the `train` extra."""
