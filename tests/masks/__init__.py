"""Excluded and masked columns."""
