"""How what a plan has staged comes to count, all at once. There is a module for each way, and ``kinds`` lists them.

Nothing here knows of arrays: a transaction sees keys, and one root document.
"""
