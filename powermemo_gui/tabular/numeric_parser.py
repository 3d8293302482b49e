"""Rows of plain decimal numbers, read without the cost of a general CSV reader."""

import numpy as np

from powermemo_gui.core.arrays import Array, Floats, Ints
from powermemo_gui.core.jit import LazyJitFunction

POWERS_OF_TEN = np.array([float(10**power) for power in range(100)])
_LF, _CR, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _ZERO, _E = b'\n\r "#+-0e'
_MAX_MANTISSA = 9 * 10**17


@LazyJitFunction
def parse_rows(
    text: Array,
    separator: int,
    decimal_mark: int,
    slots: Ints,
    origins: Ints,
    powers_of_ten: Floats,
    out: Floats,
    row: int,
) -> int:
    """Parse column n into `out[slots[n]]`, minus the integer `origins[n]`. A negative slot skips it.

    `text` must end with LF. Writing starts at `row`. Returns the next row, or -1 if any line is not a
    complete row of plain decimal numbers.
    """
    offset = np.uint64(0)
    end = np.uint64(len(text))
    one = np.uint64(1)  # unsigned indices spare the check for negative ones
    while offset < end:
        if text[offset] == _HASH or row == out.shape[1]:
            return -1
        for column in range(len(slots)):
            while text[offset] == _SPACE:
                offset += one
            if slots[column] < 0:
                while text[offset] != separator and text[offset] != _LF:
                    if text[offset] == _QUOTE:
                        return -1
                    offset += one
            else:
                sign = -1 if text[offset] == _MINUS else 1
                if text[offset] == _MINUS or text[offset] == _PLUS:
                    offset += one
                mantissa = 0
                power = 0
                digits_start = offset
                while _ZERO <= text[offset] <= _ZERO + 9:
                    if mantissa >= _MAX_MANTISSA:
                        return -1
                    mantissa = 10 * mantissa + (int(text[offset]) - _ZERO)
                    offset += one
                if offset == digits_start:
                    return -1
                if text[offset] == decimal_mark:
                    offset += one
                    while _ZERO <= text[offset] <= _ZERO + 9:
                        if mantissa < _MAX_MANTISSA:
                            mantissa = 10 * mantissa + (int(text[offset]) - _ZERO)
                            power = power - 1
                        offset += one
                if text[offset] | 32 == _E:
                    offset += one
                    exponent_sign = -1 if text[offset] == _MINUS else 1
                    exponent = 0
                    if text[offset] == _MINUS or text[offset] == _PLUS:
                        offset += one
                    digits_start = offset
                    while _ZERO <= text[offset] <= _ZERO + 9 and exponent < 100:
                        exponent = 10 * exponent + (int(text[offset]) - _ZERO)
                        offset += one
                    power += exponent_sign * exponent if offset > digits_start else 1000
                if abs(power) >= len(powers_of_ten):
                    return -1
                mantissa = sign * mantissa
                origin = origins[column]
                if origin and power <= 0 and abs(origin) * powers_of_ten[-power] < 4e18:
                    mantissa = mantissa - origin * int(powers_of_ten[-power])
                    origin = 0
                out[slots[column], row] = (
                    mantissa / powers_of_ten[-power] if power < 0 else mantissa * powers_of_ten[power]
                ) - origin
                while text[offset] == _CR or (text[offset] == _SPACE and separator != _SPACE):
                    offset += one
            if column < len(slots) - 1:
                if text[offset] != separator:
                    return -1
                offset += one
        while text[offset] != _LF:
            if text[offset] != separator and text[offset] != _CR and text[offset] != _SPACE:
                return -1
            offset += one
        offset = offset + one
        row = row + 1
    return row
