"""Series and tables of an NWB snapshot, without building containers, so nothing here imports hdmf."""
