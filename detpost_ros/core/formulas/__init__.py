"""Arithmetic that both back ends share, written once as scalar float32 Python."""
