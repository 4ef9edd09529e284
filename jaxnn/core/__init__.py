"""What every network shares: activations, losses, random draws, batching and records."""
