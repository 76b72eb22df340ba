"""What is kept of each message: a log line, metrics and a row of history."""
