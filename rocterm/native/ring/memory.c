/* The ring's memfd. The program may close its descriptor and reuse the number, so we only use the mapping. */
#include <errno.h>
#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "private.h"

enum { FIRST_FREE_DESCRIPTOR = 3, DESCRIPTORS_LEFT_TO_THE_PROGRAM = 16 };

static int descriptor = -1;
static struct stat identity;

static bool limit_allows(int resource, uint64_t amount) {
    struct rlimit limit;
    return getrlimit(resource, &limit) || amount <= limit.rlim_cur;
}

/* glibc has had a function of this name only since 2.33. */
static long describe(int file, struct stat *description) { return syscall(SYS_fstat, file, description); }

static int create_memfd(void) {
    int first = syscall(SYS_memfd_create, "rocterm-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (first < 0 || first >= FIRST_FREE_DESCRIPTOR) return first;
    /* The program has closed a standard stream, and what it writes there must not land in the ring. */
    int moved = fcntl(first, F_DUPFD_CLOEXEC, FIRST_FREE_DESCRIPTOR);
    close(first);
    return moved;
}

static int map_memfd(int file, struct ring **ring) {
    if (!limit_allows(RLIMIT_NOFILE, file + 1 + DESCRIPTORS_LEFT_TO_THE_PROGRAM)) return EMFILE;
    if (!limit_allows(RLIMIT_FSIZE, sizeof **ring)) return EFBIG;
    if (fchmod(file, S_IRUSR | S_IWUSR) || ftruncate(file, sizeof **ring) || describe(file, &identity))
        return errno;
    void *mapped = mmap(NULL, sizeof **ring, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (mapped == MAP_FAILED) return errno;
    *ring = mapped;
    madvise(mapped, sizeof **ring, MADV_DONTDUMP);
    return fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) ? errno : 0;
}

int ring_memory_create(struct ring **ring) {
    *ring = NULL;
    int file = create_memfd();
    if (file < 0) return -errno;
    int error = map_memfd(file, ring);
    if (!error) return descriptor = file;
    if (*ring) munmap(*ring, sizeof **ring);
    close(file);
    return -error;
}

void ring_memory_release(struct ring *ring) {
    struct stat now;
    if (!describe(descriptor, &now) && now.st_dev == identity.st_dev && now.st_ino == identity.st_ino)
        close(descriptor);
    munmap(ring, sizeof *ring);
}
