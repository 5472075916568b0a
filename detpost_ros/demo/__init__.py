"""A simulated street scene, and the demo that runs it through both nodes."""
