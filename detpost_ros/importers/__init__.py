"""`detpost init`: from the files that describe a model to its config. Nothing in them is run."""
