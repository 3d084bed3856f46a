"""What only calls on PyTorch's tensors need: replays, conversions and schemas."""
