"""Per-cell and per-cycle measurements of a result."""
