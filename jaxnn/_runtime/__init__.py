"""What serves speed or a back end, and no method: records, draws, batches and compilation."""
