"""From changes to bytes on a stage.

``Changes`` say what is wanted. The ``Plan`` for them holds every document and every object to write, and making it
changes nothing, so bad input is refused first. Its tasks write whole objects, here or on a cluster, and give receipts.
No other code turns values into stored chunks.
"""
