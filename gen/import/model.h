// A decoder model, as a Hugging Face checkpoint describes it. gen/lua/models/ reads it, by the
// families in configs/models/.
#ifndef GEN_IMPORT_MODEL_H
#define GEN_IMPORT_MODEL_H

#include "gen/import/reader.h"

// Adds one rank's calls. `text` is the config's.
bool read_model(reader *in, const char *text, failure *why);

#endif
