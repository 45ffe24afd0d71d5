/* Reading manifests and cubins. The driver takes a cubin with no length, so no unchecked byte may reach it. */
#include "runtime/image.h"

#include <stdlib.h>
#include <string.h>
#include <zstd.h>

#include "common/error.h"

lc_hash lc_seal(lc_hash key, const void *data, size_t bytes) {
    lc_hash content = lc_hash_of(data, bytes);
    return lc_hash_format("%s %s", key.text, content.text);
}

static lacuna_status unpack_cubin(const lc_rows *row, lc_hash key, lc_cubin *out, lacuna_error *err) {
    const void *packed = sqlite3_column_blob(row->statement, 0);
    size_t packed_bytes = sqlite3_column_bytes(row->statement, 0);
    lc_hash seal = lc_seal(key, packed, packed_bytes);
    if (!packed || strcmp(seal.text, lc_column_text(row, 1)) != 0)
        return lc_db_damaged(row->db, "a cubin does not match its hash", err);
    unsigned long long bytes = ZSTD_getFrameContentSize(packed, packed_bytes);
    if (bytes == 0 || bytes > LC_MAX_CUBIN_BYTES)
        return lc_db_damaged(row->db, "a cubin has an impossible size", err);
    void *data = malloc(bytes);
    if (!data)
        return lc_no_memory(err);
    if (ZSTD_decompress(data, bytes, packed, packed_bytes) != bytes) {
        free(data);
        return lc_db_damaged(row->db, "a cubin cannot be decompressed", err);
    }
    *out = (lc_cubin){data, bytes, lc_column_int(row, 2), lc_column_int(row, 3) != 0};
    return LACUNA_OK;
}

lacuna_status lc_read_cubin(lacuna_db *db, lc_hash key, lc_cubin *out, lacuna_error *err) {
    *out = (lc_cubin){0};
    lc_rows rows = lc_query(db, "SELECT data, hash, spill_bytes, serialised FROM cubins WHERE key = ?", "t", key.text);
    lacuna_status status =
        lc_next(&rows) ? unpack_cubin(&rows, key, out, err) : lc_db_damaged(db, "a cubin is missing", err);
    LC_TRY(lc_finish(&rows, err));
    return status;
}

static lacuna_status unpack_manifest(const lc_rows *row, lc_hash program, lc_manifest *out, lacuna_error *err) {
    const char *json = lc_column_text(row, 0);
    lc_hash seal = lc_seal(program, json, strlen(json));
    if (strcmp(seal.text, lc_column_text(row, 1)) != 0)
        return lc_db_damaged(row->db, "a launch manifest does not match its hash", err);
    return lc_manifest_parse(json, out, err);
}

lacuna_status lc_read_image(lacuna_db *db, lc_hash program, lc_image *out, lacuna_error *err) {
    memset(out->cubins, 0, sizeof out->cubins);
    lc_rows rows = lc_query(db, "SELECT manifest, hash FROM programs WHERE id = ?", "t", program.text);
    lacuna_status status = lc_next(&rows) ? unpack_manifest(&rows, program, &out->manifest, err)
                                          : lc_db_damaged(db, "a launch manifest is missing", err);
    LC_TRY(lc_finish(&rows, err));
    for (int i = 0; status == LACUNA_OK && i < out->manifest.unit_count; i++)
        status = lc_read_cubin(db, out->manifest.cubins[i], &out->cubins[i], err);
    return status;
}

void lc_image_free(lc_image *image) {
    for (int i = 0; i < LC_MAX_UNITS; i++) {
        free(image->cubins[i].data);
        image->cubins[i].data = NULL;
    }
}
