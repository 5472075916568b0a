"""Reading recordings, and writing bags."""
