"""The bag tools: pack, replay, evaluate, tune, compare, extract. They need no ROS installation."""
