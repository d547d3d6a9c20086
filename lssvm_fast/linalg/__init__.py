"""Dense linear algebra that does not depend on kernels or classes."""
