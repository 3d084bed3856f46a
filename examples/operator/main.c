// Calls the operator of this folder. docs/extending.md has the steps that build it.
#include <stdio.h>
#include <stdlib.h>

#include "tilesmith.h"

enum { ROWS = 2, COLUMNS = 8 };

static void check(ts_status status) {
  if (status == TS_OK) return;
  (void)fprintf(stderr, "%s: %s\n", ts_status_name(status), ts_last_error());
  exit(1);
}

int main(void) {
  float logits[ROWS * COLUMNS];
  for (int i = 0; i < ROWS * COLUMNS; ++i)
    logits[i] = (float)(i * i * i);

  ts_context *context;
  void *device;
  check(ts_open(ts_linked_set(), NULL, &context));
  check(ts_malloc(context, sizeof logits, &device));
  check(ts_copy_to_device(context, device, logits, sizeof logits));

  ts_softcap_args args = ts_softcap_defaults();
  args.rows = ROWS, args.columns = COLUMNS, args.dtype = TS_F32, args.cap = 50;
  args.x = (ts_input){device, COLUMNS, 0};
  args.y = (ts_output){device, COLUMNS, 0};
  check(ts_softcap(context, &args, NULL));

  check(ts_copy_to_host(context, logits, device, sizeof logits));
  printf("27 became %.3f, and 3375 became %.3f\n", logits[3], logits[15]);
  check(ts_free(context, device));
  ts_close(context);
  return 0;
}
