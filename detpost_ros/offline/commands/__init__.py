"""The bag tools' command lines: one module for each subcommand of `detpost`."""
