"""Methods that find a minimal network: covers, growing, pruning and capacity."""
