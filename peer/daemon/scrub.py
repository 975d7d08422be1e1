"""Wipes what SQLite's `secure_delete` leaves behind.

When SQLite moves records between pages, stale copies stay in the pages' unallocated space, and outlive the
records' deletion. VACUUM would drop them too, but it rewrites the file, and needs twice its size free.
The page layout is that of https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import os

import numpy as np

_INTERIOR, _LEAF = (2, 5), (10, 13)  # the first byte of a b-tree page
# Other pages start with a page's number, whose first byte is below 2 in a file of fewer pages than this.
_MAX_PAGES = 2**25
_STEP = 128  # pages read at a time


def scrub(descriptor: int, page_size: int) -> None:
    """Zero the unallocated space of each b-tree page. The log must be empty, and no statement running."""
    pages = os.fstat(descriptor).st_size // page_size
    if pages >= _MAX_PAGES:
        return
    offsets = np.arange(page_size)
    for first in range(1, pages, _STEP):  # page 0 holds only the tables' definitions
        data = os.pread(descriptor, _STEP * page_size, first * page_size)
        block = np.frombuffer(data, np.uint8).reshape(-1, page_size)
        trees = np.flatnonzero(np.isin(block[:, 0], _INTERIOR + _LEAF))
        heads = block[trees, :7].astype(int)
        starts = np.where(np.isin(heads[:, 0], _LEAF), 8, 12) + 2 * (heads[:, 3] << 8 | heads[:, 4])
        ends = heads[:, 5] << 8 | heads[:, 6]
        unallocated = (offsets >= starts[:, None]) & (offsets < ends[:, None])
        for at in np.flatnonzero((block[trees] * unallocated).any(axis=1)):
            place = int((first + trees[at]) * page_size + starts[at])
            os.pwrite(descriptor, bytes(int(ends[at] - starts[at])), place)
    os.fsync(descriptor)
