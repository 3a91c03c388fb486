"""What hosted brokers ask of a client: tokens, and topics by their rules."""
