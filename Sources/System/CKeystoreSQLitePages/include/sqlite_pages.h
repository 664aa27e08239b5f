#pragma once

struct sqlite3;

/// From now on, each b-tree page that is written to the database's file has zeros in its unallocated space.
/// The database must have no pointer-map pages, and fewer than 2^25 pages. Returns an SQLite result code.
int sqlite_pages_clean_on_write(struct sqlite3 *database);

/// Zeroes that space in the pages that the file has already, in place, and syncs it.
int sqlite_pages_clean_now(struct sqlite3 *database, int page_size);
