/* Finds the CUDA source of a PTX line. The cubin's PTX has lost its .loc lines, so the way leads through two
 * DWARF line tables: from PTX line to machine address, and from there to source line. */
#include "tests/sim/ptx/program.h"

#include <stb_ds.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    u32 sequence, file, line;
    u32 caller; /* One more than the index of the row that inlined this one, or 0. */
    u64 address;
} line_row;

typedef struct {
    const char **files;
    line_row *rows;
} line_table;

typedef struct __attribute__((packed)) {
    u32 unit_bytes;
    u16 version;
    u32 header_bytes;
    u8 address_step, default_is_statement;
    int8_t line_base;
    u8 line_range, first_special, operand_counts[];
} line_header;

enum { EXTENDED, COPY, ADVANCE_PC, ADVANCE_LINE, SET_FILE, CONSTANT_ADD_PC = 8 };
enum { END_SEQUENCE = 1, NVIDIA_INLINED_CALL = 0x90 };

static s64 read_leb128(const u8 **at, bool is_signed) {
    u64 value = 0;
    int shift = 0;
    do {
        value |= (u64)(**at & 0x7f) << shift;
        shift += 7;
    } while (*(*at)++ & 0x80);
    return is_signed && (*at)[-1] & 0x40 ? (s64)(value | ~0ull << shift) : (s64)value;
}

static void read_files(const line_header *header, line_table *table) {
    const u8 *at = header->operand_counts + header->first_special - 1;
    while (*at) /* Directories. */
        at += strlen((const char *)at) + 1;
    for (at++; *at;) {
        arrput(table->files, (const char *)at);
        at += strlen((const char *)at) + 1;
        for (int field = 0; field < 3; field++)
            read_leb128(&at, false);
    }
}

static const u8 *run_extended(const u8 *at, line_row *row, size_t sequence_start) {
    s64 bytes = read_leb128(&at, false);
    const u8 *operands = at + 1;
    if (*at == END_SEQUENCE)
        *row = (line_row){row->sequence + 1, 1, 1};
    if (*at == NVIDIA_INLINED_CALL) {
        u32 context = read_leb128(&operands, false);
        row->caller = context ? sequence_start + context : 0;
    }
    return at + bytes;
}

static line_table read_table(const ptx_module *m, const char *section) {
    line_table table = {0};
    size_t bytes, sequence_start = 0;
    const u8 *start = lc_cubin_section(m, section, &bytes);
    if (!bytes)
        return table;
    const line_header *header = (const line_header *)start;
    read_files(header, &table);
    line_row row = {0, 1, 1};
    for (const u8 *at = &header->address_step + header->header_bytes; at < start + 4 + header->unit_bytes;) {
        int code = *at++;
        if (code >= header->first_special) {
            row.address += (code - header->first_special) / header->line_range * header->address_step;
            row.line += header->line_base + (code - header->first_special) % header->line_range;
            arrput(table.rows, row);
        } else if (code == EXTENDED) {
            u32 sequence = row.sequence;
            at = run_extended(at, &row, sequence_start);
            sequence_start = row.sequence == sequence ? sequence_start : arrlenu(table.rows);
        } else if (code == COPY)
            arrput(table.rows, row);
        else if (code == ADVANCE_PC)
            row.address += read_leb128(&at, false) * header->address_step;
        else if (code == ADVANCE_LINE)
            row.line += read_leb128(&at, true);
        else if (code == SET_FILE)
            row.file = read_leb128(&at, false);
        else if (code == CONSTANT_ADD_PC)
            row.address += (255 - header->first_special) / header->line_range * header->address_step;
        else
            for (int i = 0; i < header->operand_counts[code - 1]; i++)
                read_leb128(&at, false);
    }
    return table;
}

static void print_source(const ptx_module *m, u32 ptx_line) {
    line_table ptx = read_table(m, ".nv_debug_line_sass"), cuda = read_table(m, ".debug_line");
    const line_row *machine = NULL, *source = NULL;
    for (const line_row *row = ptx.rows; row < ptx.rows + arrlen(ptx.rows); row++)
        if (row->line <= ptx_line && (!machine || row->line > machine->line))
            machine = row;
    for (const line_row *row = cuda.rows; machine && row < cuda.rows + arrlen(cuda.rows); row++)
        if (row->sequence == machine->sequence && row->address <= machine->address)
            source = row;
    for (const char *lead = "at"; source && source->file - 1 < arrlenu(cuda.files); lead = "inlined at") {
        fprintf(stderr, "      %s %s:%u\n", lead, cuda.files[source->file - 1], source->line);
        source = source->caller && source->caller <= source - cuda.rows ? &cuda.rows[source->caller - 1] : NULL;
    }
    arrfree(ptx.files);
    arrfree(ptx.rows);
    arrfree(cuda.files);
    arrfree(cuda.rows);
}

void lc_print_location(const ptx_module *m, u32 ptx_line) {
    enum { MAX_COLUMNS = 140 };
    const char *text = m->ptx;
    for (u32 line = 1; line < ptx_line; line++)
        text = strchr(text, '\n') + 1;
    int length = (int)strcspn(text, "\n");
    fprintf(stderr, "      PTX line %u: %.*s\n", ptx_line, length < MAX_COLUMNS ? length : MAX_COLUMNS, text);
    print_source(m, ptx_line);
}
