"""Pure functions from a spec to files, definitions and changes."""
