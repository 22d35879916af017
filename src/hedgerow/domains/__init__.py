"""Convex sets to learn in, with Euclidean and Mahalanobis projections."""

from hedgerow.domains.sets import Box, Domain, L1Ball, L2Ball, Simplex, Slab, Space

__all__ = ["Box", "Domain", "L1Ball", "L2Ball", "Simplex", "Slab", "Space"]
