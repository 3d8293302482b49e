"""Sampled call stacks as records. docs/run-file.md describes the same for readers."""

import re
from enum import IntEnum

import numpy as np

SAMPLE = np.dtype([("time_ns", "<i8"), ("task", "<i4"), ("stack", "<i4")])
# `stack_sites` holds the sites of each distinct stack, innermost first, and `stack_depths` how many.
STACK_INDEX = np.dtype("<i4")
# A code location: `offset` bytes into the file `module`. In kernel and JIT code it is an address.
SITE = np.dtype([("offset", "<u8"), ("module", "<i4"), ("kind", "<i4")])
# The function that holds a site, where it was found.
SYMBOL = np.dtype([("site", "<i4"), ("name", "<i4")])
LIBRARY_FILE = re.compile(r"\.so(\.[\d.]+)?$|^\[(vdso|vsyscall|vectors)\]$")


class SiteKind(IntEnum):
    PROGRAM = 0
    LIBRARY = 1
    KERNEL = 2
    UNKNOWN = 3
