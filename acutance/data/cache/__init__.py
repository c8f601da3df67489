"""Decoded frames, kept in memory or on disk."""
