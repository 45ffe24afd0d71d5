/* Gives virtual registers their slots. A kernel declares thousands, and most live inside one basic block; those
 * share slots, which keeps a warp's registers in the processor's cache. */
#include "tests/sim/ptx/parser.h"

#include <stdlib.h>

typedef struct {
    u32 block, last_use;
    u32 at; /* 0 until it has a slot. */
    bool seen, permanent, asynchronous;
} virtual_register;

static bool *find_block_starts(const ptx_kernel *k) {
    bool *starts = calloc(arrlenu(k->code) + 1, sizeof *starts);
    for (int pc = 0; pc < arrlen(k->code); pc++) {
        if (k->code[pc].flags & BRANCHES)
            starts[k->code[pc].target] = true;
        if (k->code[pc].flags & (BRANCHES | JUMPS))
            starts[pc + 1] = true;
    }
    for (u32 table = 0; table < arrlenu(k->jump_tables); table += k->jump_tables[table] + 1)
        for (u32 i = 1; i <= k->jump_tables[table]; i++)
            starts[k->jump_tables[table + i]] = true;
    return starts;
}

static void find_lifetimes(const ptx_kernel *k, virtual_register *registers) {
    bool *starts = find_block_starts(k);
    for (u32 pc = 0, block = 0; pc < arrlenu(k->code); pc++) {
        const instruction *in = &k->code[pc];
        block += starts[pc];
        /* Backwards, so that an instruction's reads come before its writes. */
        for (int i = in->operand_count + in->guarded; i--;) {
            const operand *o = &in->operands[i];
            if (o->bank != BANK_REGISTERS)
                continue;
            virtual_register *r = &registers[o->at];
            r->permanent |= r->seen ? r->block != block : !o->written || in->guarded;
            r->asynchronous |= in->flags & ASYNC_OPERANDS && !o->wide;
            r->seen = true;
            r->block = block;
            r->last_use = pc;
        }
    }
    free(starts);
}

/* A copy of a result in flight is written when the result is, which may be after its last use. */
static void spread_asynchrony(const ptx_kernel *k, virtual_register *registers) {
    for (bool changed = true; changed;) {
        changed = false;
        for (const instruction *in = k->code; in < k->code + arrlen(k->code); in++) {
            const operand *o = in->operands;
            if (in->flags & COPIES && in->operand_count == 2 && o[1].bank == BANK_REGISTERS &&
                registers[o[1].at].asynchronous && !registers[o[0].at].asynchronous)
                changed = registers[o[0].at].asynchronous = true;
        }
    }
}

void lc_assign_registers(ptx_kernel *k, u32 virtual_registers) {
    virtual_register *registers = calloc(virtual_registers, sizeof *registers);
    find_lifetimes(k, registers);
    spread_asynchrony(k, registers);
    u32 *unused[2] = {NULL, NULL}; /* Narrow and wide. */
    k->register_slots = FIRST_DECLARED_REGISTER;
    for (u32 pc = 0; pc < arrlenu(k->code); pc++) {
        const instruction *in = &k->code[pc];
        /* Results come first, so none of them takes the slot of a source. */
        for (operand *o = in->operands; o < in->operands + in->operand_count + in->guarded; o++) {
            if (o->bank != BANK_REGISTERS)
                continue;
            if (o->at < FIRST_DECLARED_REGISTER) {
                o->at *= SLOT_BYTES;
                continue;
            }
            virtual_register *r = &registers[o->at];
            bool temporary = !r->permanent && !r->asynchronous;
            if (!r->at && temporary && arrlen(unused[o->wide])) {
                r->at = arrpop(unused[o->wide]);
            } else if (!r->at) {
                r->at = (k->register_slots - o->wide) * SLOT_BYTES;
                k->register_slots += 1 + o->wide;
            }
            o->at = r->at;
            if (temporary && r->last_use == pc && !o->written) {
                arrput(unused[o->wide], r->at);
                r->permanent = true; /* It is released once, however often this instruction names it. */
            }
        }
    }
    arrfree(unused[0]);
    arrfree(unused[1]);
    free(registers);
}
