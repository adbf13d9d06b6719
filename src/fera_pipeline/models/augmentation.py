"""Random changes to training crops, made on their device, and equal for all frames of a run."""

import torch
from torch import Tensor
from torch.nn import functional

from fera_pipeline.models.config import AugmentationSettings

LOW_RESOLUTION = 40  # pixels horizontal the face
MAX_NOISE = 8  # standard deviation, in grey levels
MAX_QUANTISER_STEP = 40


class Augmentation:
    """Each method takes and gives (runs, frames, channels, height, width) levels from 0 to 255."""

    def __init__(self, settings: AugmentationSettings) -> None:
        self.settings = settings

    def tint_images(self, images: Tensor) -> Tensor:
        """Change the white balance of three channels."""
        if not self.settings.colour:
            return images
        return images * _draw_uniform(images, self.settings.colour, 1, 3, 1, 1).exp()

    def distort_images(self, images: Tensor, size: int, mirrored: Tensor) -> Tensor:
        """Blur, warp, shade, occlude and degrade, at `size` pixels. `mirrored` is (runs,) bool."""
        runs, frames, channels = images.shape[:3]
        planes = self._occlude_planes(
            self._shade_planes(self._warp_planes(self._blur_images(images), size, mirrored))
        )
        return self._degrade_planes(planes).reshape(runs, frames, channels, size, size)

    def _blur_images(self, images: Tensor) -> Tensor:
        planes = images.flatten(1, 2)
        if not self.settings.blur:
            return planes
        blurred = functional.pad(planes, (1, 1, 1, 1), "replicate")
        blurred = blurred[..., :-2] + blurred[..., 1:-1] + blurred[..., 2:]
        blurred = (blurred[..., :-2, :] + blurred[..., 1:-1, :] + blurred[..., 2:, :]) / 9
        # Below zero this sharpens, as many cameras do.
        return planes.lerp(blurred, _draw_uniform(planes, self.settings.blur, 1, 1, 1)).clamp(
            0, 255
        )

    def _warp_planes(self, planes: Tensor, size: int, mirrored: Tensor) -> Tensor:
        settings = self.settings
        angle = _draw_uniform(planes, settings.rotation).deg2rad()
        height = _draw_uniform(planes, settings.zoom).exp()
        width = height * _draw_uniform(planes, settings.zoom / 3).exp() * (1 - 2 * mirrored.float())
        x, y = _draw_uniform(planes, 2 * settings.shift, 2).T
        cos, sin = angle.cos(), angle.sin()
        to_source = torch.stack([width * cos, -height * sin, x, width * sin, height * cos, y], 1)
        steps = (2 * torch.arange(size, device=planes.device) + 1) / size - 1
        horizontal, vertical, origin = to_source.view(-1, 1, 1, 2, 3).unbind(-1)
        grid = horizontal * steps[:, None] + origin + vertical * steps[:, None, None]
        return functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)

    def _shade_planes(self, planes: Tensor) -> Tensor:
        strength = self.settings.light
        if not strength:
            return planes
        ramp = torch.linspace(-1, 1, planes.shape[-1], device=planes.device)
        gamma, gain, horizontal, vertical = _draw_uniform(planes, strength, 4, 1, 1, 1).unbind(1)
        shading = (gain + horizontal * ramp + vertical * ramp[:, None]).exp()
        return 255 * (planes / 255).clamp(min=1e-4) ** gamma.exp() * shading

    def _occlude_planes(self, planes: Tensor) -> Tensor:
        if not self.settings.cover:
            return planes
        ramp = torch.linspace(-1, 1, planes.shape[-1], device=planes.device)
        x, y, width, height, chance = _draw_uniform(planes, 1, 5, 1, 1, 1).unbind(1)
        columns = (ramp - x).abs() < 0.3 + 0.15 * width
        rows = ((ramp[:, None] - y).abs() < 0.3 + 0.15 * height) & (
            chance.abs() < self.settings.cover
        )
        return torch.where(columns & rows, planes.mean((1, 2, 3), keepdim=True), planes)

    def _degrade_planes(self, planes: Tensor) -> Tensor:
        """Add low resolution, sensor noise and compression, each with probability `degrade`."""
        if not self.settings.degrade:
            return planes
        size = planes.shape[-1]
        # From 0 to 1 for the chosen runs, and 0 for the others.
        strengths = (1 - _draw_uniform(planes, 1, 3, 1, 1, 1).abs() / self.settings.degrade).relu()
        softness, noise, compression = strengths.unbind(1)
        small = functional.interpolate(planes, (LOW_RESOLUTION,) * 2, mode="area")
        planes = planes.lerp(functional.interpolate(small, size, mode="bilinear"), softness.sqrt())
        planes = planes + MAX_NOISE * noise * torch.randn_like(planes)
        return quantise_blocks(planes, MAX_QUANTISER_STEP * compression + 1e-3).clamp(0, 255)


def quantise_blocks(planes: Tensor, step: Tensor) -> Tensor:
    """Round the DCT of each 8 x 8 block of (..., size, size) to multiples of `step`."""
    size = planes.shape[-1]
    index = torch.arange(size + -size % 8, device=planes.device)
    frequency, position = index[:, None] % 8, index % 8
    basis = torch.cos(torch.pi * frequency * (position + 0.5) / 8) * (
        index[:, None] // 8 == index // 8
    )
    basis = functional.normalize(basis, dim=1)
    padded = functional.pad(planes, (0, -size % 8) * 2, "replicate")
    rounded = (basis @ padded @ basis.T / step).round() * step
    return (basis.T @ rounded @ basis)[..., :size, :size]


def _draw_uniform(images: Tensor, limit: float, *shape: int) -> Tensor:
    """Return (runs, *shape) values from minus to plus `limit`."""
    return limit * (2 * torch.rand(len(images), *shape, device=images.device) - 1)
