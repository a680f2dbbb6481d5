"""Where states wait between requests."""
