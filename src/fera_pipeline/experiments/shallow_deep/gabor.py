"""A bank of Gabor filters. Each is separable, so filtering is two small matrix products."""

import numpy as np
import torch
from torch import Tensor

FREQUENCIES = 2 ** -np.arange(1, 5.1, 0.5)  # cycles a pixel: periods of 2 to 32, by half octaves
ANGLES = np.arange(8) * np.pi / 8
SIGMA_IN_PERIODS = 3 / np.pi * np.sqrt(np.log(2) / 2)  # a bandwidth of one octave


def _build_axis_filter(size: int, sigma: float, frequency: float, radius: int) -> np.ndarray:
    """Return the (size, size) complex matrix of a 1D Gabor convolution, with mirror padding."""
    offsets = np.arange(-radius, radius + 1)
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2 + 2j * np.pi * frequency * offsets)
    mirrored = np.pad(np.eye(size), ((radius, radius), (0, 0)), "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(mirrored, len(offsets), axis=0)
    return windows @ kernel[::-1] / (np.sqrt(2 * np.pi) * sigma)


def build_gabor_bank(size: int) -> Tensor:
    """Return (filters, 2, size, size) complex pairs (a, b), whose response is `a @ image @ b.T`."""
    pairs = []
    for frequency in FREQUENCIES:
        sigma = SIGMA_IN_PERIODS / frequency
        for angle in ANGLES:
            parts = np.sin(angle), np.cos(angle)
            radius = int(np.ceil(3 * sigma * np.abs(parts).max()))
            pairs.append(
                [_build_axis_filter(size, sigma, frequency * part, radius) for part in parts]
            )
    return torch.from_numpy(np.array(pairs, np.complex64))


def compute_magnitudes(pair: Tensor, images: Tensor) -> Tensor:
    """Return one filter's (size * size, images) responses to (size, size, images) float32."""
    (vertical, horizontal), size = pair, len(images)
    rows = torch.stack([vertical.real, vertical.imag], 1).flatten(0, 1) @ images.flatten(1)
    complex_product = torch.cat(
        [
            torch.cat([horizontal.real, -horizontal.imag], 1),
            torch.cat([horizontal.imag, horizontal.real], 1),
        ]
    )
    real, imaginary = (complex_product @ rows.view(size, 2 * size, -1)).split(size, dim=1)
    return (real * real).addcmul_(imaginary, imaginary).sqrt_().flatten(0, 1)


def build_response_weights(bank: Tensor, features: np.ndarray) -> Tensor:
    """Return (size * size, 2 * features) pixel weights: the real parts, then the imaginary.

    A feature is a flat index into (filters, rows, columns).
    """
    filter_index, row, column = np.unravel_index(features, (len(bank), *bank.shape[2:]))
    weights = (
        bank[filter_index, 0, row][:, :, None] * bank[filter_index, 1, column][:, None]
    ).flatten(1)
    return torch.cat([weights.real, weights.imag]).T.contiguous()
