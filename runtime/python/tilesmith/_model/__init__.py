"""What `tilesmith.accelerate` does to a model. Unlike the rest, these files import PyTorch."""
