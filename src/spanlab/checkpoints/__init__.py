"""Saving, loading and migrating models."""
