"""The genetic search: genes, variation, selection, checkpoints and results."""
