"""Locations, metadata documents, commits and the task runner."""
