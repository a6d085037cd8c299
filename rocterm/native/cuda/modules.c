/* A kernel record names no module, so we read which kernels each cubin defines as it loads. */
#include <elf.h>

#include "shim.h"

enum {
    CUDA_ENTRY = 0x10,     /* in st_other: a kernel, and not a device function */
    SM_IN_SECOND_BYTE = 8, /* from this ELF ABI version on; before it, in the first byte of e_flags */
};

/* The ring keeps 0 for no module. */
static uint64_t id_of(const struct nv_module *module) { return module->id + UINT64_C(1); }

static bool holds(const struct nv_module *module, uint64_t offset, uint64_t size) {
    return offset <= module->size && size <= module->size - offset;
}

/* A cubin may lie at any address. */
static bool copy(const struct nv_module *module, uint64_t offset, void *to, size_t size) {
    return holds(module, offset, size) && memcpy(to, module->cubin + offset, size);
}

static bool read_section(const struct nv_module *module, const Elf64_Ehdr *elf, uint64_t number,
                         Elf64_Shdr *section) {
    return copy(module, elf->e_shoff + number * sizeof *section, section, sizeof *section);
}

static void note_kernels(const struct nv_module *module, const Elf64_Shdr *symbols,
                         const Elf64_Shdr *strings) {
    if (!holds(module, strings->sh_offset, strings->sh_size)) return;
    const char *names = module->cubin + strings->sh_offset;
    Elf64_Sym symbol;
    for (uint64_t at = 0;
         at < symbols->sh_size && copy(module, symbols->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        bool is_kernel = ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_other & CUDA_ENTRY;
        if (is_kernel && symbol.st_name < strings->sh_size &&
            memchr(names + symbol.st_name, 0, strings->sh_size - symbol.st_name))
            kernels_note_module(names + symbol.st_name, id_of(module));
    }
}

void module_loaded(const struct nv_module *module) {
    struct ring_module report = {.id = id_of(module), .size = module->size, .loaded_at = now_ns()};
    Elf64_Ehdr elf;
    Elf64_Shdr symbols, strings;
    if (module->cubin && copy(module, 0, &elf, sizeof elf) && !memcmp(elf.e_ident, ELFMAG, SELFMAG)) {
        report.sm = elf.e_flags >> (elf.e_ident[EI_ABIVERSION] >= SM_IN_SECOND_BYTE ? 8 : 0) & UINT8_MAX;
        for (int number = 0; number < elf.e_shnum && read_section(module, &elf, number, &symbols); number++)
            if (symbols.sh_type == SHT_SYMTAB && read_section(module, &elf, symbols.sh_link, &strings))
                note_kernels(module, &symbols, &strings);
    }
    announce(RING_MODULE, &report, sizeof report, "");
}

void module_unloading(const struct nv_module *module) {
    struct ring_module report = {.id = id_of(module), .unloaded_at = now_ns()};
    announce(RING_MODULE, &report, sizeof report, "");
}
