"""Pixels of any number type as 8 bits."""

import numpy as np

from aamjax.errors import InputError

_HOT_VALUES = 16


def eight_bit(pixels: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1. Integers are scaled by the bit depth that their values use."""
    if pixels.dtype == np.uint8:
        return pixels
    return _from_floats(pixels) if pixels.dtype.kind in "bf" else _from_integers(pixels)


def _from_floats(pixels: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=1, neginf=0)
    # Noise and interpolation overshoot a little, and are clipped. Another range would be lost.
    if np.count_nonzero(abs(values - 0.5) > 0.9) > 0.01 * values.size:
        raise InputError(
            f"Float pixels run from 0 to 1, but these run from {values.min():g} to "
            f"{values.max():g}. Scale them, or give them as integers."
        )
    return np.rint(values.clip(0, 1) * 255).astype(np.uint8)


def _from_integers(pixels: np.ndarray) -> np.ndarray:
    """12 bits in 16 are not left dark, even beside hot pixels or a burnt-in marker."""
    levels = np.unique(pixels).astype(float)
    low, top = levels[0], levels[-_HOT_VALUES:]
    below_gap = top[:-1][(top[:-1] > max(low, _HOT_VALUES)) & (top[1:] > 4 * top[:-1])]
    high = below_gap.min(initial=top[-1])
    values = np.minimum(pixels, high, dtype=np.float32 if pixels.itemsize < 4 else float)
    if low < 0 or low > high / 2:  # Signed, or a narrow band: there is no depth to go by.
        return np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8)
    return (values / 2.0 ** (int(high).bit_length() - 8)).astype(np.uint8)
