// `tilesmith sweep`: generates, compiles, inspects and verifies a config's instances.
#ifndef SWEEP_SWEEP_H
#define SWEEP_SWEEP_H

int sweep_command(int argc, char **argv);

#endif
