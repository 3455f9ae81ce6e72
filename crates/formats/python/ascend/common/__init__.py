"""Helpers for any component."""
