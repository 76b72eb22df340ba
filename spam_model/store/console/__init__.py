"""What the web console keeps: its accounts, and the record of what they have changed."""
