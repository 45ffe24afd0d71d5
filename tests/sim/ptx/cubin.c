/* Reads what the simulator needs from a cubin: the PTX text, the target, and each kernel's resources. */
#include "tests/sim/ptx/program.h"

#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const Elf64_Shdr *sections_of(const u8 *cubin) {
    return (const Elf64_Shdr *)(cubin + ((const Elf64_Ehdr *)cubin)->e_shoff);
}

const u8 *lc_cubin_section(const ptx_module *m, const char *name, size_t *bytes) {
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)m->cubin;
    const Elf64_Shdr *sections = sections_of(m->cubin);
    const char *names = (const char *)m->cubin + sections[header->e_shstrndx].sh_offset;
    for (int i = 0; i < header->e_shnum; i++)
        if (!strcmp(names + sections[i].sh_name, name)) {
            *bytes = sections[i].sh_size;
            return m->cubin + sections[i].sh_offset;
        }
    *bytes = 0;
    return NULL;
}

bool lc_open_cubin(ptx_module *m, const void *image) {
    const Elf64_Ehdr *header = image;
    if (strncmp(image, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA) {
        fputs("lacuna-sim: the image is not a cubin\n", stderr);
        return false;
    }
    /* The section table follows the sections' contents. */
    size_t bytes = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    m->cubin = memcpy(malloc(bytes), image, bytes);

    const u8 *text = lc_cubin_section(m, ".nv_debug_ptx_txt", &bytes);
    m->ptx = calloc(bytes + 1, 1);
    for (size_t i = 0; i < bytes; i++)
        m->ptx[i] = text[i] ? (char)text[i] : '\n';
    const char *target = strstr(m->ptx, ".target sm_");
    if (!target) {
        fputs("lacuna-sim: the cubin carries no PTX; compile it with -lineinfo\n", stderr);
        return false;
    }
    char *suffix;
    m->target = (int)strtol(target + strlen(".target sm_"), &suffix, 10);
    m->target_suffix = *suffix == 'a' || *suffix == 'f' ? *suffix : 0;
    return true;
}

void lc_read_kernel_resources(ptx_kernel *k) {
    enum { FORMAT_SIZED = 4, ATTRIBUTE_STACK_BYTES = 0x12, ATTRIBUTE_REGISTERS = 0x2f };
    typedef struct {
        u8 format, attribute;
        u16 bytes;
        u32 symbol, value;
    } record;
    size_t bytes, ignored;
    const Elf64_Sym *symbols = (const Elf64_Sym *)lc_cubin_section(k->module, ".symtab", &ignored);
    const char *names = (const char *)lc_cubin_section(k->module, ".strtab", &ignored);
    const u8 *info = lc_cubin_section(k->module, ".nv.info", &bytes);
    for (size_t at = 0; at < bytes;) {
        const record *r = (const record *)(info + at);
        at += 4 + (r->format == FORMAT_SIZED ? r->bytes : 0);
        if (r->attribute == ATTRIBUTE_REGISTERS && !strcmp(names + symbols[r->symbol].st_name, k->name))
            k->hardware_registers = r->value;
        if (r->attribute == ATTRIBUTE_STACK_BYTES && !strcmp(names + symbols[r->symbol].st_name, k->name))
            k->hardware_stack_bytes = r->value;
    }
}
