"""Business rules: storing them, resolving them to item sets, caps and cursors. It needs no Numba."""
