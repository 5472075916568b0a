"""The search for thresholds."""
