/* A mask as a picture of cells. */
#ifndef LC_PICTURE_H
#define LC_PICTURE_H

#include "gen/lua/pattern.h"

/* See lacuna_density_picture. `at` has every variable but the query and the key. */
void lc_draw_picture(const lc_pattern *pattern, const lc_point *at, int rows, int columns, float *cells);

#endif
