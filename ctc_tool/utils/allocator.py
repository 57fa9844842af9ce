"""Tuning of the C allocator for loops that allocate and free frame-sized arrays."""

# Just below the limit up to which glibc adapts its thresholds.
BLOCK_BYTES = 2**25 - 2**16


def raise_malloc_thresholds() -> None:
    """Make glibc reuse freed blocks of up to 32 MB, instead of page-faulting on new ones.

    Freeing one large block does this, as it would in any program: see M_MMAP_THRESHOLD in
    mallopt(3). The block is never touched, and explicit allocator settings take precedence.
    """
    bytes(BLOCK_BYTES)
