"""Mail addresses and host names, each in the one spelling in which it is compared."""
