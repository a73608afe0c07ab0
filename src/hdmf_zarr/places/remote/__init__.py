"""Buckets, through obstore, and web servers, through urllib3. No error or location from here shows a credential."""
