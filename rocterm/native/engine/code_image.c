/* Gets a code object's ELF back without keeping a copy.
 *
 * The program may free or reuse the bytes that it loaded from. While they still match what the runtime loaded,
 * they are the better source, since they have the debug sections. Otherwise the loaded segments stand in. */
#include <elf.h>

#include "engine.h"

enum { MOST_SEGMENTS = 32, PIECE_BYTES = 65536 };

struct headers {
    Elf64_Ehdr file;
    Elf64_Phdr segments[MOST_SEGMENTS];
};

/* Gives their size, or 0 if there are none: version 2 code objects load without them. */
static size_t read_loaded_headers(const struct code_image *image, struct headers *headers) {
    Elf64_Ehdr *file = &headers->file;
    if (!image->loaded || !copy_safely(file, image->loaded, sizeof *file)) return 0;
    if (memcmp(file->e_ident, ELFMAG, SELFMAG) || file->e_phoff != sizeof *file || file->e_phnum > MOST_SEGMENTS)
        return 0;
    size_t size = sizeof *file + file->e_phnum * sizeof *headers->segments;
    return copy_safely(headers, image->loaded, size) ? size : 0;
}

static bool are_equal(const char *first, const char *second, uint64_t size) {
    static char one[PIECE_BYTES], other[PIECE_BYTES]; /* under the engine's lock */
    for (uint64_t done = 0; done < size; done += PIECE_BYTES) {
        size_t piece = SMALLER(size - done, (uint64_t)PIECE_BYTES);
        if (!copy_safely(one, first + done, piece) || !copy_safely(other, second + done, piece)) return false;
        if (memcmp(one, other, piece)) return false;
    }
    return true;
}

static bool original_is_intact(const struct code_image *image) {
    struct headers headers;
    char last;
    if (!copy_safely(&last, image->original + image->original_size - 1, 1)) return false;
    if (!read_loaded_headers(image, &headers)) return are_equal(image->original, ELFMAG, SELFMAG);
    for (const Elf64_Phdr *segment = headers.segments; segment < headers.segments + headers.file.e_phnum; segment++) {
        if (segment->p_type != PT_LOAD || segment->p_flags & PF_W) continue;
        if (!are_equal(image->original + segment->p_offset, image->loaded + segment->p_vaddr, segment->p_filesz))
            return false;
    }
    return true;
}

void image_choose(struct code_image *image) { image->use_original = original_is_intact(image); }

uint64_t image_size(const struct code_image *image) {
    return image->use_original ? image->original_size : image->loaded ? image->loaded_size : 0;
}

/* Makes the loaded segments read as a file that has no sections, and each segment at its address. */
static bool correct_headers(const struct code_image *image, uint64_t offset, char *bytes, uint64_t size) {
    struct headers headers;
    size_t headers_size = read_loaded_headers(image, &headers);
    if (!headers_size) return false;
    headers.file.e_shoff = headers.file.e_shnum = headers.file.e_shstrndx = 0;
    for (int number = 0; number < headers.file.e_phnum; number++)
        headers.segments[number].p_offset = headers.segments[number].p_vaddr;
    if (offset < headers_size) memcpy(bytes, (char *)&headers + offset, SMALLER(size, headers_size - offset));
    return true;
}

bool image_copy(const struct code_image *image, uint64_t offset, void *bytes, uint64_t size) {
    if (image->use_original) return copy_safely(bytes, image->original + offset, size);
    return copy_safely(bytes, image->loaded + offset, size) && correct_headers(image, offset, bytes, size);
}
