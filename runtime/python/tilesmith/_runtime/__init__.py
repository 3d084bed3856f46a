"""A set's C library, the simulator, and the program that builds sets."""
