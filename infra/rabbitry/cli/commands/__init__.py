"""One module per command or small group; each registers itself on import."""
