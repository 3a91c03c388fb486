"""One table on several senders."""
