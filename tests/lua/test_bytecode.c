/* The parser of dumps, on Lua's own and on damaged ones. */
#include <stb_ds.h>
#include <stdlib.h>

#include "gen/lua/bytecode.h"
#include "templates/base/random.h"
#include "tests/lua/scripts.h"

static int append(lua_State *lua, const void *bytes, size_t size, void *file) {
    (void)lua;
    return fwrite(bytes, 1, size, file) != size;
}

static char *dump_of(const char *text, size_t *bytes) {
    char *dump;
    lua_State *lua = luaL_newstate();
    FILE *file = open_memstream(&dump, bytes);
    cr_assert(luaL_loadstring(lua, text) == LUA_OK && lua_dump(lua, append, file, false) == 0);
    fclose(file);
    lua_close(lua);
    return dump;
}

static void *allocate(void *blocks, size_t bytes) {
    cr_assert_lt(bytes, 1 << 16);
    arrput(*(void ***)blocks, calloc(1, bytes));
    return arrlast(*(void ***)blocks);
}

static void free_blocks(void **blocks) {
    for (int i = 0; i < arrlen(blocks); i++)
        free(blocks[i]);
    arrfree(blocks);
}

static const char text[] = "local w = 1 << 40\nreturn function(q, k, ...)\n return q < w + 0.5 or k == 'name' end";

Test(bytecode, gives_functions_constants_and_lines) {
    size_t bytes;
    char *dump = dump_of(text, &bytes);
    void **blocks = NULL;
    lc_prototype chunk;
    cr_assert_null(lc_parse_bytecode(dump, bytes, (lc_allocator){allocate, &blocks}, &chunk));
    cr_assert(chunk.child_count == 1 && chunk.constants[0].integer == INT64_C(1) << 40);
    const lc_prototype *mask = chunk.children;
    cr_expect(mask->parameters == 2 && mask->is_vararg && mask->first_line == 2 && mask->lines[1] == 3);
    cr_expect(mask->constants[0].real == 0.5 && mask->constants[1].string.bytes == 4);
    cr_expect(mask->upvalues[0].in_register && mask->upvalues[0].name.text[0] == 'w');
    cr_expect_eq(lc_decode_instruction(mask->code[mask->code_count - 1]).op, OP_RETURN);
    free_blocks(blocks);
    free(dump);
}

static const char *parse_copy(const char *dump, size_t bytes, size_t changed, int change) {
    char *copy = memcpy(malloc(bytes), dump, bytes);
    copy[changed] = (char)(copy[changed] ^ change);
    void **blocks = NULL;
    lc_prototype chunk;
    const char *problem = lc_parse_bytecode(copy, bytes, (lc_allocator){allocate, &blocks}, &chunk);
    free_blocks(blocks);
    free(copy);
    return problem;
}

Test(bytecode, survives_damage) {
    size_t bytes;
    char *dump = dump_of(text, &bytes);
    for (size_t cut = 1; cut < bytes; cut++)
        cr_assert_not_null(parse_copy(dump, cut, 0, 0));
    cr_expect(strstr(parse_copy(dump, bytes, 4, 1), "not that of Lua 5.4"));
    int refused = 0;
    for (int i = 0; i < 3000; i++)
        refused +=
            parse_copy(dump, bytes, (size_t)lc_random_hash(i, 0) % bytes, (int)lc_random_hash(i, 1) & 255) != NULL;
    cr_expect_gt(refused, 300);
    free(dump);
}
