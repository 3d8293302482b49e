"""The transform between floor coordinates and a view's pixels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from powermemo_gui.core.arrays import Floats

_MARGIN_PX = 44
_SCALE_LIMITS = 1e-4, 2000.0


@dataclass(frozen=True)
class Camera:
    """The view's centre in metres, its `scale` in pixels per metre, and its size in pixels. North is up."""

    x_m: float = 15
    y_m: float = 0
    scale: float = 15
    width: int = 1
    height: int = 1

    def to_pixels(self, points_m: Floats | tuple[float, float]) -> Floats:
        """Convert `points_m`, whose last axis is (x, y), to pixels."""
        return (np.asarray(points_m) - (self.x_m, self.y_m)) * (self.scale, -self.scale) + self._centre

    def to_metres(self, pixels: Floats | tuple[float, float]) -> Floats:
        return (np.asarray(pixels) - self._centre) / (self.scale, -self.scale) + (self.x_m, self.y_m)

    def move_point_to(self, point_m: Floats, pixel: tuple[float, float]) -> Self:
        """Return a camera panned so that `point_m` is at `pixel`."""
        east_m, north_m = point_m - self.to_metres(pixel)
        return replace(self, x_m=self.x_m + east_m, y_m=self.y_m + north_m)

    def zoom_about(self, factor: float, pixel: tuple[float, float]) -> Self:
        scale = float(np.clip(self.scale * factor, *_SCALE_LIMITS))
        return replace(self, scale=scale).move_point_to(self.to_metres(pixel), pixel)

    def fit_points(self, points_m: Floats) -> Self:
        if not len(points_m):
            points_m = np.array([[-5.0, -10], [35, 10]])
        low = points_m.min(0)
        high = points_m.max(0)
        available_px = np.maximum(np.array([self.width, self.height]) - 2 * _MARGIN_PX, 10)
        scale = float(np.clip((available_px / np.maximum(high - low, 8)).min(), *_SCALE_LIMITS))
        return replace(self, x_m=(low[0] + high[0]) / 2, y_m=(low[1] + high[1]) / 2, scale=scale)

    @property
    def _centre(self) -> tuple[float, float]:
        return self.width / 2, self.height / 2
