"""Optimizers that use only the public interface, and serve as examples of it."""
