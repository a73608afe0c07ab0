"""Exports to and from a store, each by the cheapest route that loses no edit. The source is left as it was."""
