"""A scripted model that crashes or hangs at chosen levels."""

import ctypes
import os
from pathlib import Path

from scripted import Scripted


class Faulty(Scripted):
    def __init__(self, level=0.9, segfault_at=None, exit_at=None, hang_at=None):
        super().__init__(level)
        self.segfault_at = segfault_at
        self.exit_at = exit_at
        self.hang_at = hang_at

    def steps(self, X, y):
        yield from super().steps(X, y)
        if self.level == self.segfault_at:
            ctypes.string_at(0)
        if self.level == self.exit_at:
            os._exit(0)
        if self.level == self.hang_at:
            Path("hanging").touch()
            while True:  # in C code that holds the GIL and that SIGTERM does not end
                sum(range(10**15))
