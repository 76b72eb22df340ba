"""SpamAssassin's configuration, as Mail::SpamAssassin::Conf of version 4.0 describes it."""
