// Preloaded into a program under test. It counts the steps that change one folder, spoils the one that the test names,
// and notes what each sync made durable. faulty_disk.py is the other half.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

enum fault { NONE, FAIL_ONCE, FULL, READ_ONLY, KILL };

static struct {
    atomic_int steps, spoiled, fault;
} *plan;
static const char *root, *notes;

__attribute__((constructor)) static void begin(void) {
    char path[PATH_MAX];
    root = getenv("FAULTY_DISK_ROOT");
    notes = getenv("FAULTY_DISK_NOTES");
    snprintf(path, sizeof path, "%s/plan", notes);
    int file = REAL(open)(path, O_RDWR);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (plan == MAP_FAILED) abort();
    close(file);
}

static bool is_watched(const char *path) {
    size_t length = plan ? strlen(root) : 0;
    return plan && strncmp(path, root, length) == 0 && (path[length] == '/' || path[length] == 0);
}

static const char *path_of(int file, char *path) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return path;
}

// True if the step is to fail, with errno set.
static bool step(const char *path, bool needs_space) {
    if (!is_watched(path)) return false;
    int number = ++plan->steps, fault = plan->fault;
    if (fault == NONE || number < plan->spoiled) return false;
    if (fault == KILL) kill(getpid(), SIGKILL);
    if (fault == FAIL_ONCE ? number > plan->spoiled : fault == FULL && !needs_space) return false;
    errno = fault == FAIL_ONCE ? EIO : fault == FULL ? ENOSPC : EROFS;
    return true;
}

static bool step_on(int file, bool needs_space) { return step(path_of(file, (char[PATH_MAX]){0}), needs_space); }

static const char *note(const char *kind, ino_t inode, char *path) {
    snprintf(path, PATH_MAX, "%s/%s-%lu", notes, kind, inode);
    return path;
}

// What loses its name keeps its inode number: a file gets a name among the notes, and a folder is held open.
static void keep_inode(const char *path) {
    struct stat facts;
    if (!is_watched(path) || lstat(path, &facts) != 0) return;
    if (S_ISDIR(facts.st_mode)) REAL(open)(path, O_PATH | O_CLOEXEC);
    else REAL(link)(path, note("gone", facts.st_ino, (char[PATH_MAX]){0}));
}

static void note_synced(int file) {
    char path[PATH_MAX], draft[PATH_MAX];
    struct stat facts;
    if (fstat(file, &facts) != 0) abort();
    int copy = REAL(open)(note("draft", gettid(), draft), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (S_ISDIR(facts.st_mode)) {
        DIR *folder = opendir(path_of(file, path));
        for (struct dirent *entry; folder && (entry = readdir(folder));)
            dprintf(copy, "%lu %d %s%c", entry->d_ino, entry->d_type == DT_DIR, entry->d_name, 0);
        if (folder) closedir(folder);
    } else {
        // Closing a second descriptor would drop the program's locks, so one is opened only for a write-only file.
        bool is_readable = (fcntl(file, F_GETFL) & O_ACCMODE) != O_WRONLY;
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
        int source = is_readable ? file : REAL(open)(path, O_RDONLY | O_CLOEXEC);
        for (off_t offset = 0; offset < facts.st_size;)
            if (sendfile(copy, source, &offset, facts.st_size - offset) <= 0) break;
        if (!is_readable) close(source);
    }
    fchmod(copy, facts.st_mode & 0777);
    close(copy);
    REAL(rename)(draft, note(S_ISDIR(facts.st_mode) ? "folder" : "file", facts.st_ino, path));
}

static int synchronize(int file, int (*real)(int)) {
    char path[PATH_MAX];
    size_t length = strlen(path_of(file, path));
    // The folder above holds the root's own name.
    bool is_above = plan && strncmp(path, root, length) == 0 && root + length == strrchr(root, '/');
    if (!is_above && !is_watched(path)) return real(file);
    if (step(root, false)) return -1;
    note_synced(file);
    return 0;
}

int fsync(int file) { return synchronize(file, REAL(fsync)); }
int fdatasync(int file) { return synchronize(file, REAL(fdatasync)); }

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    bool is_new = (flags & O_TMPFILE) == O_TMPFILE || (flags & O_CREAT && access(path, F_OK) != 0);
    if ((is_new || flags & O_TRUNC) && step(path, is_new)) return -1;
    int file = REAL(open)(path, flags, mode);
    struct stat facts;
    if (is_new && is_watched(path) && file >= 0 && fstat(file, &facts) == 0)
        REAL(unlink)(note("file", facts.st_ino, (char[PATH_MAX]){0}));
    return file;
}

ssize_t write(int file, const void *bytes, size_t count) {
    return step_on(file, true) ? -1 : REAL(write)(file, bytes, count);
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    return step_on(file, true) ? -1 : REAL(pwrite)(file, bytes, count, offset);
}

int ftruncate(int file, off_t length) { return step_on(file, false) ? -1 : REAL(ftruncate)(file, length); }

int mkdir(const char *path, mode_t mode) {
    if (access(path, F_OK) != 0 && step(path, true)) return -1;
    if (REAL(mkdir)(path, mode) != 0) return -1;
    struct stat facts;
    if (is_watched(path) && stat(path, &facts) == 0) REAL(unlink)(note("folder", facts.st_ino, (char[PATH_MAX]){0}));
    return 0;
}

int link(const char *from, const char *to) { return step(to, true) ? -1 : REAL(link)(from, to); }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    return step(to, true) ? -1 : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    if (step(to, false)) return -1;
    keep_inode(to);
    return REAL(rename)(from, to);
}

static int take_away(const char *path, int (*real)(const char *)) {
    if (access(path, F_OK) == 0 && step(path, false)) return -1;
    keep_inode(path);
    return real(path);
}

int unlink(const char *path) { return take_away(path, REAL(unlink)); }
int rmdir(const char *path) { return take_away(path, REAL(rmdir)); }
int remove(const char *path) { return take_away(path, REAL(remove)); }

int open64(const char *, int, ...) __attribute__((alias("open")));
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
int ftruncate64(int, off64_t) __attribute__((alias("ftruncate")));
