"""Shifts the wall clock by the seconds in a file. libfaketime would make the GIL's waits spin."""

import mmap
import os
import time

with open(os.environ["CLOCK_OFFSET_FILE"], "rb") as file:
    offset = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("d")

true_time = time.time
time.time = lambda: true_time() + offset[0]
