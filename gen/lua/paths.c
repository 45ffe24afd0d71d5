/* The paths through a function, kept as the leaves of a decision tree.
 *
 * Paths that reach one instruction merge at their common ancestor, so that a condition names only the branches that
 * tell them apart. That keeps `a or b or c` three terms, where or-ing whole path conditions would double them each
 * time. */
#include <limits.h>
#include <string.h>

#include "gen/lua/tracer.h"

enum { MOST_PATHS = 8192 };

struct lc_branch {
    lc_branch *parent, *yes, *no;
    lc_expr condition; /* NULL in a leaf */
    int stamp;         /* the tracer's, if the paths that are merging include one below */
    lc_traced value;   /* in a leaf: what is being merged; LC_NEVER once that is done */
};

static lc_branch *new_leaf(lc_tracer *t, lc_path *path, lc_branch *parent) {
    path->leaf = lc_trace_allocate(t, sizeof *path->leaf);
    path->leaf->parent = parent;
    return path->leaf;
}

static lc_path *new_path(lc_tracer *t, const lc_frame *frame) {
    lc_path *path = lc_trace_allocate(t, sizeof *path);
    path->registers = lc_new_list(t, frame->closure->prototype->registers).at;
    return path;
}

lc_path *lc_first_path(lc_tracer *t, lc_frame *frame) {
    lc_path *path = new_path(t, frame);
    frame->root = new_leaf(t, path, NULL);
    frame->next_turn = INT_MAX;
    frame->paths = 1;
    return path;
}

lc_path *lc_fork_path(lc_tracer *t, lc_expr condition) {
    lc_frame *frame = t->frame;
    if (++frame->paths > MOST_PATHS)
        lc_trace_refuse(t, "the function has over %d ways out; fill a table at the top of the script, and index it",
                        MOST_PATHS);
    frame->forks++;
    lc_path *path = frame->running, *other = new_path(t, frame);
    memcpy(other->registers, path->registers, (size_t)frame->closure->prototype->registers * sizeof(lc_traced));
    other->pc = path->pc;
    other->open_cells = path->open_cells;
    lc_branch *branch = path->leaf;
    branch->condition = condition;
    branch->yes = new_leaf(t, path, branch);
    branch->no = new_leaf(t, other, branch);
    return other;
}

void lc_queue_path(lc_frame *frame, lc_path *path) {
    path->next = frame->waiting;
    frame->waiting = path;
    frame->next_turn = path->turn < frame->next_turn ? path->turn : frame->next_turn;
}

/* The pointer through which the tree reaches a branch. */
static lc_branch **link_to(lc_frame *frame, const lc_branch *branch) {
    lc_branch *parent = branch->parent;
    return !parent ? &frame->root : parent->yes == branch ? &parent->yes : &parent->no;
}

void lc_drop_running(lc_frame *frame) {
    lc_branch *leaf = frame->running->leaf, *parent = leaf->parent;
    frame->running = NULL;
    frame->paths--;
    if (!parent)
        return;
    lc_branch *sibling = parent->yes == leaf ? parent->no : parent->yes;
    *link_to(frame, parent) = sibling;
    sibling->parent = parent->parent;
}

lc_expr lc_path_condition(lc_tracer *t) {
    int count = 1;
    for (const lc_frame *frame = t->frame; frame; frame = frame->caller) {
        for (const lc_branch *branch = frame->running->leaf; branch->parent; branch = branch->parent)
            count++;
    }
    lc_trace_spend(t, count);
    lc_expr *conditions = lc_trace_allocate(t, (size_t)count * sizeof *conditions), *next = conditions;
    *next++ = t->guard;
    for (const lc_frame *frame = t->frame; frame; frame = frame->caller) {
        for (const lc_branch *branch = frame->running->leaf; branch->parent; branch = branch->parent) {
            lc_expr condition = branch->parent->condition;
            *next++ = branch->parent->yes == branch ? condition : lc_unary(t->graph, LC_NOT, condition);
        }
    }
    return count == 1 ? t->guard : lc_make(t->graph, LC_AND, 0, count, conditions);
}

/* Stamps the branches above some paths, and returns their common ancestor. */
static lc_branch *stamp_ancestors(lc_tracer *t, const lc_path *paths) {
    t->stamp++;
    for (const lc_path *path = paths; path; path = path->next) {
        for (lc_branch *branch = path->leaf; branch && branch->stamp != t->stamp; branch = branch->parent, t->work++)
            branch->stamp = t->stamp;
    }
    lc_branch *top = t->frame->root;
    while (top->condition && (top->yes->stamp == t->stamp) != (top->no->stamp == t->stamp))
        top = top->yes->stamp == t->stamp ? top->yes : top->no;
    return top;
}

/* When a stamped leaf is reached. */
static lc_expr reaches(lc_tracer *t, const lc_branch *branch) {
    if (branch->stamp != t->stamp || !branch->condition)
        return lc_bool(t->graph, branch->stamp == t->stamp);
    lc_expr yes = reaches(t, branch->yes);
    return lc_if(t->graph, branch->condition, yes, reaches(t, branch->no));
}

/* When the value is this one, given that a stamped leaf with some value is reached; NULL if there is no such leaf.
 * The leaves that have it are then done. */
static lc_expr take_value(lc_tracer *t, lc_branch *branch, lc_traced value) {
    t->work++;
    if (branch->stamp != t->stamp || (!branch->condition && branch->value.kind == LC_TRACED_NEVER))
        return NULL;
    if (!branch->condition) {
        bool has_it = lc_same_value(branch->value, value);
        branch->value = has_it ? LC_NEVER : branch->value;
        return lc_bool(t->graph, has_it);
    }
    lc_expr yes = take_value(t, branch->yes, value), no = take_value(t, branch->no, value);
    return yes && no ? lc_if(t->graph, branch->condition, yes, no) : yes ? yes : no;
}

static lc_traced fold_values(lc_tracer *t, const lc_branch *branch) {
    if (branch->stamp != t->stamp)
        return LC_NEVER;
    if (!branch->condition)
        return branch->value;
    lc_traced yes = fold_values(t, branch->yes), no = fold_values(t, branch->no);
    if (yes.kind == LC_TRACED_NEVER || no.kind == LC_TRACED_NEVER)
        return yes.kind == LC_TRACED_NEVER ? no : yes;
    return lc_choose_later(t, branch->condition, yes, no);
}

static bool is_repeated(lc_tracer *t, const lc_path *path) {
    lc_traced value = path->leaf->value;
    if (value.kind == LC_TRACED_NEVER || (value.kind == LC_TRACED_CONSTANT && value.type == LC_BOOL))
        return false;
    for (const lc_path *other = path->next; other; other = other->next, t->work++) {
        if (lc_same_value(other->leaf->value, value))
            return true;
    }
    return false;
}

/* A value that several leaves share comes first, under one condition: `if a and b then n = n + 1 end` must give
 * n + [a and b]. True and false stay in the tree, whose shape is the one that the script wrote. */
static lc_traced merge_values(lc_tracer *t, lc_branch *top, const lc_path *paths) {
    while (paths && !is_repeated(t, paths))
        paths = paths->next;
    if (!paths)
        return fold_values(t, top);
    lc_traced value = paths->leaf->value;
    lc_expr condition = take_value(t, top, value);
    lc_trace_spend(t, 0);
    return condition->least == 1 ? value : lc_choose_later(t, condition, value, merge_values(t, top, paths->next));
}

/* The subtree without its stamped leaves, or NULL. */
static lc_branch *prune(lc_tracer *t, lc_branch *branch) {
    if (branch->stamp != t->stamp)
        return branch;
    if (!branch->condition)
        return NULL;
    lc_branch *yes = prune(t, branch->yes), *no = prune(t, branch->no);
    if (!yes || !no)
        return yes ? yes : no;
    branch->yes = yes, branch->no = no;
    yes->parent = no->parent = branch;
    return branch;
}

/* Gives the first of the paths one leaf in place of all of theirs. */
static void merge_leaves(lc_tracer *t, lc_branch *top, lc_path *merged) {
    lc_branch **link = link_to(t->frame, top), *parent = top->parent;
    lc_expr condition = reaches(t, top);
    lc_branch *others = prune(t, top);
    if (!others) {
        *link = new_leaf(t, merged, parent);
        return;
    }
    lc_branch *branch = *link = lc_trace_allocate(t, sizeof *branch);
    *branch = (lc_branch){parent, new_leaf(t, merged, branch), others, condition};
    others->parent = branch;
}

static void merge_open_cells(lc_tracer *t, lc_path *merged, const lc_path *other) {
    for (const struct lc_open_cell *open = other->open_cells; open; open = open->next) {
        if (!lc_is_open(t, merged, open->cell))
            lc_open_cell(t, merged, open->cell);
    }
}

static void merge_paths(lc_tracer *t, lc_path *paths) {
    lc_branch *top = stamp_ancestors(t, paths);
    for (int i = 0; i < t->frame->closure->prototype->registers; i++) {
        bool differs = false;
        for (const lc_path *path = paths; path; path = path->next) {
            path->leaf->value = path->registers[i];
            differs |= !lc_same_value(path->registers[i], paths->registers[i]);
        }
        if (differs)
            paths->registers[i] = merge_values(t, top, paths);
    }
    for (const lc_path *other = paths->next; other; other = other->next) {
        merge_open_cells(t, paths, other);
        t->frame->paths--;
    }
    merge_leaves(t, top, paths);
}

lc_path *lc_take_next(lc_tracer *t) {
    lc_frame *frame = t->frame;
    lc_path *paths = frame->waiting, *due = NULL;
    int turn = frame->next_turn;
    frame->waiting = NULL;
    frame->next_turn = INT_MAX;
    for (lc_path *path = paths, *next; path; path = next, t->work++) {
        next = path->next;
        if (path->turn == turn) {
            path->next = due;
            due = path;
        } else {
            lc_queue_path(frame, path);
        }
    }
    if (due && due->next)
        merge_paths(t, due);
    return due;
}

lc_traced_list lc_merge_results(lc_tracer *t) {
    const lc_path *paths = t->frame->returned;
    if (!paths || !paths->next)
        return paths ? paths->spill : (lc_traced_list){-1};
    int count = 0;
    for (const lc_path *path = paths; path; path = path->next)
        count = path->spill.count > count ? path->spill.count : count;
    lc_branch *top = stamp_ancestors(t, paths);
    lc_traced_list results = lc_new_list(t, count);
    for (int i = 0; i < count; i++) {
        for (const lc_path *path = paths; path; path = path->next)
            path->leaf->value = i < path->spill.count ? path->spill.at[i] : LC_NIL;
        results.at[i] = lc_force_value(t, merge_values(t, top, paths));
    }
    return results;
}
