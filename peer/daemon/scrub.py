"""Wipes what SQLite's `secure_delete` leaves behind.

When SQLite moves records between pages, stale copies stay in the pages' unallocated space, and outlive the
records' deletion. VACUUM would drop them too, but it rewrites the file, and needs twice its size free.
The page layout is that of https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

import os
import struct
from collections.abc import Iterable

_INTERIOR, _LEAF = (2, 5), (10, 13)  # the first byte of a b-tree page
# Other pages start with a page's number, whose first byte is below 2 in a file of fewer pages than this.
_MAX_PAGES = 2**25
_HEADER = struct.Struct(">B2xHH")  # the kind of page, its number of cells, and where they start


def scrub(descriptor: int, page_size: int, pages: Iterable[int] | None) -> None:
    """Zero the unallocated space of the b-tree pages among these, which count from 1, or of all.

    The log must be empty, and no statement running.
    """
    count = os.fstat(descriptor).st_size // page_size
    if count >= _MAX_PAGES:
        return
    for number in range(1, count + 1) if pages is None else sorted(pages):
        if not 1 < number <= count:  # the first holds only the tables' definitions
            continue
        page = os.pread(descriptor, page_size, place := (number - 1) * page_size)
        kind, cells, end = _HEADER.unpack_from(page)
        if kind in _INTERIOR + _LEAF:
            start = (8 if kind in _LEAF else 12) + 2 * cells
            if page[start:end] != (zeros := bytes(end - start)):
                os.pwrite(descriptor, zeros, place + start)
    os.fsync(descriptor)
