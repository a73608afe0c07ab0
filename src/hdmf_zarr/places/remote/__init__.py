"""Buckets and web servers, through obstore. No error or location from here shows a credential."""
