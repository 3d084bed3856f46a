// Draws predicted against measured times as SVG, with a panel for each card.
#ifndef AITER_SCATTER_PLOT_H
#define AITER_SCATTER_PLOT_H

#include "tools/aiter/calibration/timed_rows.h"
#include "tools/predict/device_model.h"

// Starts zeroed.
typedef struct scatter_plot {
  buffer panels;
  int count;
} scatter_plot;

void scatter_plot_add(scatter_plot *plot, const device_model *card, const timed_row *rows,
                      const double *predicted_us, size_t count);
// Hands over the whole picture.
buffer scatter_plot_finish(scatter_plot *plot);

#endif
