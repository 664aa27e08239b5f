// PRAGMA secure_delete zeroes a row where it lies. But when SQLite rebalances a tree it leaves copies of the rows that it
// moved in a page's unallocated space, between the cell pointers and the cells. The file format gives those bytes no
// meaning (https://www.sqlite.org/fileformat2.html#b_tree_pages), so they are zeroed on their way to the disk.

#include "sqlite_pages.h"

#include <pthread.h>
#include <sqlite3.h>
#include <string.h>

enum { smallest_page = 512, largest_page = 65536 };

static pthread_mutex_t setting_up = PTHREAD_MUTEX_INITIALIZER;
static const sqlite3_io_methods *plain;
static sqlite3_io_methods cleaning;

// Returns whether it changed anything. Overflow and freelist pages start with a page number, whose first byte is below 2.
// So does no b-tree page, and the first page, which holds only the schema, starts with a letter.
static int clean(unsigned char *page, int size) {
    int header = page[0] == 2 || page[0] == 5 ? 12 : page[0] == 10 || page[0] == 13 ? 8 : 0;
    int start = header + 2 * (page[3] << 8 | page[4]);
    int end = page[5] << 8 | page[6];
    if (end == 0) end = largest_page;
    if (header == 0 || end > size) return 0;
    int changed = 0;
    for (int index = start; index < end; index++) {
        changed |= page[index];
        page[index] = 0;
    }
    return changed;
}

static int write_cleanly(sqlite3_file *file, const void *bytes, int count, sqlite3_int64 offset) {
    if (count < smallest_page || count > largest_page) return plain->xWrite(file, bytes, count, offset);
    unsigned char *page = sqlite3_malloc(count);
    if (!page) return SQLITE_IOERR_NOMEM;
    clean(memcpy(page, bytes, (size_t)count), count);
    int code = plain->xWrite(file, page, count, offset);
    sqlite3_free(page);
    return code;
}

static sqlite3_file *open_file(sqlite3 *database) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, &file);
    return file && file->pMethods ? file : NULL;
}

int sqlite_pages_clean_on_write(sqlite3 *database) {
    sqlite3_file *file = open_file(database);
    if (!file) return SQLITE_MISUSE;
    pthread_mutex_lock(&setting_up);
    if (!plain) {
        plain = file->pMethods;
        cleaning = *plain;
        cleaning.xWrite = write_cleanly;
    }
    pthread_mutex_unlock(&setting_up);
    if (file->pMethods == plain) file->pMethods = &cleaning;
    return file->pMethods == &cleaning ? SQLITE_OK : SQLITE_MISUSE;
}

int sqlite_pages_clean_now(sqlite3 *database, int page_size) {
    sqlite3_file *file = open_file(database);
    if (!file || page_size < smallest_page || page_size > largest_page) return SQLITE_MISUSE;
    unsigned char *page = sqlite3_malloc(page_size);
    sqlite3_int64 size = 0;
    int code = page ? file->pMethods->xFileSize(file, &size) : SQLITE_NOMEM;
    for (sqlite3_int64 offset = 0; code == SQLITE_OK && offset + page_size <= size; offset += page_size) {
        code = file->pMethods->xRead(file, page, page_size, offset);
        if (code == SQLITE_OK && clean(page, page_size)) code = file->pMethods->xWrite(file, page, page_size, offset);
    }
    sqlite3_free(page);
    return code == SQLITE_OK ? file->pMethods->xSync(file, SQLITE_SYNC_NORMAL) : code;
}
