"""The milter: Postfix shows us each message, and we answer with header edits or a refusal."""
