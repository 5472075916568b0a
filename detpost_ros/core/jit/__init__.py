"""Everything that relies on the internals of Numba, NumPy or CPython."""
