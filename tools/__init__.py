"""Sets up the development environment; see docs/installation.md."""
