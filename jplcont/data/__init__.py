"""Files to arrays, and arrays to batches."""
