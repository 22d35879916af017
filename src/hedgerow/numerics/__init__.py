"""Compilation, SIMD lanes, special functions and threads."""
