"""One module for each network: its record, `init`, `apply` and any rule that is its alone."""
