#include "tools/aiter/calibration/scatter_plot.h"

#include <math.h>
#include <string.h>

enum { SIDE = 300, DECADES = 5, LEFT = 60, TOP = 30, PANEL = SIDE + LEFT + 20, LEGEND = SIDE + 90 };

static const struct {
  const char *family, *colour;
} families[] = {{"gemm_fp4", "#0072b2"}, {"gemm_bf16", "#e69f00"}, {"gemm_block", "#009e73"},
                {"gemm_i8", "#56b4e9"},  {"attention", "#cc79a7"}, {"moe", "#d55e00"}};
enum { FAMILY_COUNT = sizeof families / sizeof *families };

static double place_of(double us) {
  return log10(us) * SIDE / DECADES;
}

static void draw_axes(buffer *to, const device_model *card) {
  static const char *const labels[DECADES + 1] = {"1 µs", "10", "100", "1 ms", "10", "100"};
  for (int decade = 0; decade <= DECADES; ++decade) {
    const int at = decade * SIDE / DECADES;
    buffer_printf(to,
                  "<path d='M%d 0V%dM0 %dH%d' stroke='#ddd'/><text x='%d' y='%d'>%s</text>"
                  "<text x='-5' y='%d' text-anchor='end'>%s</text>\n",
                  at, SIDE, at, SIDE, at, SIDE + 15, labels[decade], SIDE - at + 4, labels[decade]);
  }
  buffer_printf(to,
                "<path d='M0 %dL%d 0' stroke='#666'/><text x='%d' y='%d'>measured by AITER</text>\n"
                "<text transform='translate(-42 %d)rotate(-90)'>predicted</text>\n"
                "<text x='%d' y='-10' font-weight='bold'>%s with %d CUs%s</text>\n",
                SIDE, SIDE, SIDE / 2, SIDE + 33, SIDE / 2, SIDE / 2, card->arch,
                card->compute_units, card->is_weak ? " (weakly calibrated)" : "");
}

void scatter_plot_add(scatter_plot *plot, const device_model *card, const timed_row *rows,
                      const double *predicted_us, size_t count) {
  buffer *to = &plot->panels;
  buffer_printf(to, "<g transform='translate(%d %d)'>\n", plot->count++ * PANEL + LEFT, TOP);
  draw_axes(to, card);
  for (int f = 0; f < FAMILY_COUNT; ++f) {
    buffer_printf(to, "<path class='dots' stroke='%s' d='M0 0", families[f].colour);
    for (size_t i = 0; i < count; ++i)
      if (!strcmp(rows[i].family, families[f].family))
        buffer_printf(to, "M%.0f %.0fh0", place_of(rows[i].us), SIDE - place_of(predicted_us[i]));
    buffer_printf(to, "'/>\n");
  }
  buffer_printf(to, "</g>\n");
}

buffer scatter_plot_finish(scatter_plot *plot) {
  buffer picture = {0};
  buffer_printf(&picture,
                "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-size='12' "
                "font-family='sans-serif' text-anchor='middle'>\n"
                "<style>.dots{stroke-width:3;stroke-linecap:round;opacity:.75}</style>\n"
                "<rect width='100%%' height='100%%' fill='white'/>\n",
                plot->count * PANEL, LEGEND + 15);
  if (plot->count) buffer_append(&picture, plot->panels.data, plot->panels.size);
  for (int f = 0; f < FAMILY_COUNT; ++f)
    buffer_printf(&picture,
                  "<circle cx='%d' cy='%d' r='4' fill='%s'/>"
                  "<text x='%d' y='%d' text-anchor='start'>%s</text>\n",
                  LEFT + 120 * f, LEGEND - 4, families[f].colour, LEFT + 120 * f + 9, LEGEND,
                  families[f].family);
  buffer_printf(&picture, "</svg>\n");
  buffer_free(&plot->panels);
  return picture;
}
