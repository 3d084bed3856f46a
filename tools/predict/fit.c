// Levenberg-Marquardt on the logarithms of the constants and of the times.
#include "tools/predict/fit.h"

#include <math.h>
#include <string.h>

enum { COUNT = sizeof(device_constants) / sizeof(double), MOST_STEPS = 60 };
// Errors beyond the first count by their size and not its square, since measurements have outliers.
static const double NOISE = 0.05, GUESS_WEIGHT = 0.0225, PROBE = 1e-4;

typedef struct fitting {
  device_model model;
  const timed_call *calls;
  size_t count;
  double guess[COUNT], least[COUNT], most[COUNT];
} fitting;

double call_us(const device_model *model, const timed_call *call) {
  double us = 0;
  for (int i = 0; i < call->launch_count; ++i)
    us += launch_us(model, &call->launches[i]);
  return us;
}

static device_model model_at(const fitting *self, const double *point) {
  double values[COUNT];
  for (int i = 0; i < COUNT; ++i)
    values[i] = exp(point[i]);
  device_model model = self->model;
  memcpy(&model.fitted, values, sizeof values);
  return model;
}

static double error_of(const device_model *model, const timed_call *call) {
  return log(call_us(model, call) / call->measured_us);
}

static double loss_at(const fitting *self, const double *point) {
  const device_model model = model_at(self, point);
  double loss = 0;
  for (const timed_call *call = self->calls; call < self->calls + self->count; ++call)
    if (call->weight > 0) loss += call->weight * 2 * NOISE * hypot(error_of(&model, call), NOISE);
  for (int i = 0; i < COUNT; ++i)
    loss += GUESS_WEIGHT * pow(point[i] - self->guess[i], 2);
  return loss;
}

// The last column is the right side.
typedef struct equations {
  double rows[COUNT][COUNT + 1];
} equations;

static equations linearise(const fitting *self, const double *point) {
  equations system = {{{0}}};
  device_model moved[COUNT];
  const device_model model = model_at(self, point);
  for (int i = 0; i < COUNT; ++i) {
    double other[COUNT];
    memcpy(other, point, sizeof other);
    other[i] += PROBE;
    moved[i] = model_at(self, other);
    system.rows[i][i] = GUESS_WEIGHT;
    system.rows[i][COUNT] = GUESS_WEIGHT * (self->guess[i] - point[i]);
  }
  for (const timed_call *call = self->calls; call < self->calls + self->count; ++call) {
    if (call->weight == 0) continue;
    const double error = error_of(&model, call),
                 weight = call->weight * NOISE / hypot(error, NOISE);
    double slopes[COUNT + 1] = {[COUNT] = -error};
    for (int i = 0; i < COUNT; ++i)
      slopes[i] = (error_of(&moved[i], call) - error) / PROBE;
    for (int i = 0; i < COUNT; ++i)
      for (int j = 0; j <= COUNT; ++j)
        system.rows[i][j] += weight * slopes[i] * slopes[j];
  }
  return system;
}

// The matrix is positive definite, so elimination needs no pivoting.
static void take_step(const fitting *self, equations system, double damping, double *point) {
  for (int i = 0; i < COUNT; ++i) {
    const bool is_held =
        system.rows[i][COUNT] > 0 ? point[i] >= self->most[i] : point[i] <= self->least[i];
    system.rows[i][i] *= is_held ? 1e9 : 1 + damping;
  }
  for (int i = 0; i < COUNT; ++i)
    for (int row = 0; row < COUNT; ++row) {
      const double factor = row == i ? 0 : system.rows[row][i] / system.rows[i][i];
      for (int j = i; j <= COUNT; ++j)
        system.rows[row][j] -= factor * system.rows[i][j];
    }
  for (int i = 0; i < COUNT; ++i) {
    const double moved = point[i] + system.rows[i][COUNT] / system.rows[i][i];
    point[i] = fmax(self->least[i], fmin(self->most[i], moved));
  }
}

device_model fit_device(const device_model *card, const timed_call *calls, size_t count) {
#define GUESS(name, guess, least, most) log(guess),
#define LEAST(name, guess, least, most) log(least),
#define MOST(name, guess, least, most) log(most),
  const fitting self = {*card,
                        calls,
                        count,
                        {DEVICE_CONSTANTS(GUESS)},
                        {DEVICE_CONSTANTS(LEAST)},
                        {DEVICE_CONSTANTS(MOST)}};
  double point[COUNT], damping = 0.1;
  memcpy(point, self.guess, sizeof point);
  double loss = loss_at(&self, point);
  for (int step = 0; step < MOST_STEPS && damping < 1e4; ++step) {
    double next[COUNT];
    memcpy(next, point, sizeof next);
    take_step(&self, linearise(&self, point), damping, next);
    const double found = loss_at(&self, next);
    damping *= found < loss ? 0.3 : 8;
    if (found >= loss) continue;
    memcpy(point, next, sizeof point);
    loss = found;
  }
  return model_at(&self, point);
}
