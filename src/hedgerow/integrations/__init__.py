"""Adapters to other libraries. Each needs its library, and is imported only on request."""
