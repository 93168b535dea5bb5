"""What channels are made of."""
