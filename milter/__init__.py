"""The daemon, its three front ends, and the command line."""
