// The causal pattern and the remaining knobs, as prefill.cu expects them in front of it.
#include "hopper.cuh"

#define TURNS 1
#define LAG 8
#define NEAR_HEADS 1
#define Q_STRIDE 1
#define RESIDUES 1
#define PARTS 1
#define MERGE 0
#define HAS_HOLES 0

struct Keys { int lo, hi, hole_lo, hole_hi; };
DEVICE int query_residue(int residue, int) { return residue; }
DEVICE int key_stride(int) { return 1; }
DEVICE int key_residue(int, int residue) { return residue; }
DEVICE Keys keys_of(int, int q, int, const int *) { return {0, q + 1, 0, 0}; }
