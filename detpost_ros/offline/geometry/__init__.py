"""The geometry of each box format, and the one table of what differs between them."""
