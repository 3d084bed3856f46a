#include "tools/ops/single_pass/evidence.h"

#include <stdio.h>
#include <string.h>

bool pass_only_copies(const ts_schema *schema) {
  char name[64 + 1], more;
  if (schema->reference[1] ||
      sscanf(*schema->reference, " %*[a-z0-9_] = %64[a-z0-9_] %c", name, &more) != 1)
    return false;
  for (const ts_tensor *tensor = schema->tensors; tensor->name; ++tensor)
    if (!strcmp(tensor->name, name)) return true;
  return false;
}
