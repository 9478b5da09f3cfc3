"""Checks of a live cluster."""
