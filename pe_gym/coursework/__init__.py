"""The checker for students' dynamic programming."""

import lazy_loader

# The process that runs a student's code imports this package, and needs none of the solvers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
