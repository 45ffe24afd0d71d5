/* What becomes of the errors that the interpreter could raise.
 *
 * A search looks for a pair that meets one. If a bound on one size avoids it, as for windows[head + 1], the bound
 * becomes a precondition. Otherwise the pattern is refused, with that pair as the evidence. So nothing valid is ever
 * refused, and an error too rare for the search to meet is harmless to a kernel, since every expression is total. */
#include "gen/lua/probe.h"

/* A pattern that fails at a position below FEWEST_USEFUL_KEYS is wrong, not limited. */
enum { SEARCHED_POINTS = 4000, BISECTED_POINTS = 400, FEWEST_USEFUL_KEYS = 4, MOST_ROUNDS = 24, FEWEST_POINTS = 32 };

static bool depends_on(const lc_fault *fault, uint64_t variables) { return fault->condition->variables & variables; }

static bool reads_data(const lc_probe *probe, lc_expr condition) {
    return probe->pattern->script->input_count > 0 && lc_uses(condition, LC_BATCH);
}

static bool find_witness(lua_State *lua, lc_probe *probe, lc_expr condition, int points, lc_probe_point *witness) {
    lc_script_check_time(lua);
    for (int i = 0; i < points; i++) {
        *witness = lc_probe_next(probe, reads_data(probe, condition));
        if (lc_probe_evaluate(probe, condition, witness).integer)
            return true;
    }
    return false;
}

static bool is_safe(lua_State *lua, lc_probe trial, const lc_fault *fault, int64_t least, int64_t most, lc_size size) {
    lc_probe_point witness;
    trial.least[size] = least, trial.most[size] = most;
    return !find_witness(lua, &trial, fault->condition, BISECTED_POINTS, &witness);
}

static void record_bounds(const lc_probe *probe, lc_size size, const lc_fault *fault) {
    lc_pattern *pattern = probe->pattern;
    int i = 0;
    while (i < pattern->precondition_count && pattern->preconditions[i].size != size)
        i++;
    pattern->precondition_count += i == pattern->precondition_count;
    pattern->preconditions[i] =
        (lc_precondition){size, probe->least[size] > 1 ? probe->least[size] : 0, probe->most[size]};
    snprintf(pattern->preconditions[i].reason, sizeof pattern->preconditions[i].reason,
             "the script fails otherwise (%s)", fault->message);
}

/* Moves one of a size's bounds as little as rules out the fault. The witness has the size `unsafe`. */
static bool tighten(lua_State *lua, lc_probe *probe, const lc_fault *fault, lc_size size, bool upper, int64_t unsafe) {
    int64_t least = probe->least[size], most = probe->most[size];
    int64_t safe = upper ? least : most;
    if (size == LC_SIZE_K_LEN && safe < FEWEST_USEFUL_KEYS && depends_on(fault, LC_BIT(LC_Q) | LC_BIT(LC_K)))
        safe = FEWEST_USEFUL_KEYS;
    if ((upper ? safe >= unsafe : safe <= unsafe) || !is_safe(lua, *probe, fault, upper ? least : safe, safe, size))
        return false;
    while (safe - unsafe > 1 || unsafe - safe > 1) {
        int64_t middle = (safe + unsafe) / 2;
        if (is_safe(lua, *probe, fault, upper ? least : middle, upper ? middle : most, size))
            safe = middle;
        else
            unsafe = middle;
    }
    (upper ? probe->most : probe->least)[size] = safe;
    record_bounds(probe, size, fault);
    return true;
}

static bool avoid(lua_State *lua, lc_probe *probe, const lc_fault *fault, const lc_place *place) {
    if (reads_data(probe, fault->condition))
        return false;
    /* An error that head 0 escapes by luck, as 1 // (head - 2) does, is no reason to limit the heads. */
    if (fault->is_overrun &&
        ((depends_on(fault, LC_BIT(LC_KV_HEAD)) &&
          tighten(lua, probe, fault, LC_SIZE_KV_HEADS, true, place->kv_head + 1)) ||
         (depends_on(fault, LC_BIT(LC_HEAD) | LC_BIT(LC_HEADS)) &&
          tighten(lua, probe, fault, LC_SIZE_HEADS, true, place->heads)) ||
         (depends_on(fault, LC_BIT(LC_BATCH)) && tighten(lua, probe, fault, LC_SIZE_BATCH, true, place->batch + 1)) ||
         tighten(lua, probe, fault, LC_SIZE_K_LEN, true, place->k_len)))
        return true;
    return (depends_on(fault, LC_BIT(LC_HEADS)) && tighten(lua, probe, fault, LC_SIZE_HEADS, false, place->heads)) ||
           (depends_on(fault, LC_BIT(LC_K_LEN)) && tighten(lua, probe, fault, LC_SIZE_K_LEN, false, place->k_len));
}

/* The evidence is easier to follow if its numbers are small. */
static _Noreturn void refuse(lua_State *lua, lc_probe probe, const lc_fault *fault, lc_probe_point witness) {
    lc_probe_point smaller = witness;
    do {
        witness = smaller;
        probe.most[LC_SIZE_K_LEN] = witness.place.k_len / 2;
        probe.most[LC_SIZE_HEADS] = witness.place.heads;
    } while (probe.most[LC_SIZE_K_LEN] >= probe.least[LC_SIZE_K_LEN] &&
             find_witness(lua, &probe, fault->condition, BISECTED_POINTS, &smaller));
    lc_script_fail(lua, "%s, at %s%s%s", fault->message, lc_push_point(lua, &witness),
                   reads_data(&probe, fault->condition) ? ", on the inputs' samples" : "", fault->advice);
}

void lc_rule_out_faults(lua_State *lua, lc_probe *probe) {
    int points = SEARCHED_POINTS;
    for (const lc_fault *fault = lc_tracer_faults(probe->tracer); fault; fault = fault->next) {
        lc_probe_point witness;
        for (int round = 0; find_witness(lua, probe, fault->condition, points, &witness); round++) {
            if (round == MOST_ROUNDS || !avoid(lua, probe, fault, &witness.place))
                refuse(lua, *probe, fault, witness);
        }
        /* The many faults of an unrolled loop are alike, so each gets fewer points. */
        points -= (points - FEWEST_POINTS) / 8;
    }
}
