"""One script for each question. Run one as `python -m benchmarks.NAME`."""
