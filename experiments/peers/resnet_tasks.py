"""A ResNet-18 fine-tuned to give a heatmap for each point, in the manner of DeepLabCut and SLEAP.

It is given whole images. Its ImageNet weights are downloaded by timm on first use.
"""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import timm
import torch
from PIL import Image, ImageOps
from torch.nn import functional

_WEIGHTS = "resnet18.a1_in1k"
_CHANNELS, _STRIDE, _SIGMA = 96, 4, 3.0
_BATCH, _RATE = 8, 0.002
_SHIFT, _SCALE, _LEAST_TURN, _BRIGHTNESS = 0.05, 0.1, 0.2, 0.2
# Only where the processor has it. PyTorch also emulates it, which is slower than float32.
_BFLOAT16 = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)


class Canvases(NamedTuple):
    """Images reduced to one size, (images, 3, height, width), and each one's scale in x and y."""

    pixels: Any
    scales: Any


def fits(job: Mapping[str, Any]) -> dict[str, Any]:
    """Train on the labelled images, and give the shapes and times on the others."""
    torch.manual_seed(int(job["seed"]))
    labelled = _canvases(job["train_paths"], int(job["side"]))
    shapes = (torch.tensor(job["train_shapes"]).float() + 0.5) * labelled.scales - 0.5
    start = time.perf_counter()
    network = _trained(labelled.pixels, shapes, int(job["steps"]))
    trained = time.perf_counter()
    others = _canvases(job["test_paths"], int(job["side"]))
    with torch.inference_mode():
        peaks = torch.cat([_peaks(network(x)) for x in others.pixels.split(_BATCH)])
    return {
        "shapes": ((peaks + 0.5) / others.scales - 0.5).tolist(),
        "train_seconds": trained - start,
        "seconds": (time.perf_counter() - trained) / len(peaks),
    }


def _canvases(paths: Sequence[str], side: int) -> Canvases:
    reduced, scales = [], []
    for path in paths:
        image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
        reduced.append(ImageOps.contain(image, (side, side)))
        scales.append([np.divide(reduced[-1].size, image.size)])
    width, height = -(-np.max([x.size for x in reduced], 0) // 32) * 32
    pixels = torch.zeros(len(paths), 3, height, width)
    for canvas, image in zip(pixels, reduced, strict=True):
        canvas[:, : image.height, : image.width] = torch.tensor(np.array(image)).permute(2, 0, 1)
    return Canvases(pixels / 255, torch.tensor(np.array(scales)).float())


class _Network(torch.nn.Module):
    def __init__(self, points: int) -> None:
        super().__init__()
        self.trunk = timm.create_model(
            _WEIGHTS, pretrained=True, features_only=True, out_indices=(2, 3, 4)
        )
        widths = self.trunk.feature_info.channels()
        self.lateral = torch.nn.ModuleList(torch.nn.Conv2d(x, _CHANNELS, 1) for x in widths)
        self.head = torch.nn.Sequential(
            torch.nn.ReLU(),
            torch.nn.Conv2d(_CHANNELS, _CHANNELS, 3, padding=1),
            torch.nn.ReLU(),
            torch.nn.Conv2d(_CHANNELS, 4 * points, 1),
            torch.nn.PixelShuffle(2),
        )

    def forward(self, pixels: Any) -> Any:
        """Logits, (images, points, height / 4, width / 4)."""
        mean, deviation = (self.trunk.pretrained_cfg[x] for x in ("mean", "std"))
        pixels = (pixels.permute(0, 2, 3, 1) - torch.tensor(mean)) / torch.tensor(deviation)
        with torch.autocast("cpu", enabled=_BFLOAT16):
            stages = self.trunk(pixels.contiguous().permute(0, 3, 1, 2))
            summed = sum(
                functional.interpolate(lateral(x), stages[0].shape[2:], mode="bilinear")
                for lateral, x in zip(self.lateral, stages, strict=True)
            )
            return self.head(summed).float().contiguous()


def _trained(pixels: Any, shapes: Any, steps: int) -> Any:
    network = _Network(shapes.shape[1]).to(memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, steps)
    turn = max(_LEAST_TURN, _spread_of_angles(shapes))
    for _ in range(steps):
        rows = torch.randint(len(pixels), (_BATCH,))
        images, points = _altered(pixels[rows], shapes[rows], turn)
        logits = network(images)
        squares = (_centres(logits) - points[:, :, None]).square().sum(-1)
        seen = squares.amin(-1) < _STRIDE**2  # False too for a point that is missing.
        targets = (-squares[seen] / (2 * _SIGMA**2)).softmax(-1)
        optimiser.zero_grad()
        functional.cross_entropy(logits.flatten(2)[seen], targets).backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def _spread_of_angles(shapes: Any) -> float:
    """The circular deviation of the labels' rotations."""
    centred = torch.view_as_complex((shapes - shapes.nanmean(1, keepdim=True)).nan_to_num())
    return float((-2 * (centred @ centred[0].conj()).sgn().mean().abs().clamp(max=1).log()).sqrt())


def _altered(pixels: Any, shapes: Any, turn: float) -> tuple[Any, Any]:
    """Shifted, scaled, turned and brightened at random, about the middle."""
    count, (height, width) = len(pixels), pixels.shape[2:]
    size, noise = torch.tensor([width, height]), torch.randn(5, count)
    similarity = torch.complex(_SCALE * noise[0], turn * noise[1]).exp()[:, None]
    middle = complex(width - 1, height - 1) / 2
    target = middle + _SHIFT * torch.complex(width * noise[2], height * noise[3])[:, None]
    grid = torch.complex(*torch.meshgrid(*(torch.arange(float(x)) for x in size), indexing="xy"))
    source = torch.view_as_real((grid.ravel() - target) / similarity + middle)
    unit = (2 * source.reshape(count, height, width, 2) + 1) / size - 1
    images = functional.grid_sample(pixels, unit, align_corners=False)
    points = (torch.view_as_complex(shapes) - middle) * similarity + target
    return images * (_BRIGHTNESS * noise[4]).exp()[:, None, None, None], torch.view_as_real(points)


def _centres(logits: Any) -> Any:
    """The x and y of each cell of a heatmap, in pixels."""
    rows, columns = (torch.arange(float(x)) for x in logits.shape[2:])
    return (torch.cartesian_prod(rows, columns).flip(-1) + 0.5) * _STRIDE - 0.5


def _peaks(logits: Any) -> Any:
    """Each heatmap's centroid near its peak."""
    centres, logits = _centres(logits), logits.flatten(2)
    far = (centres - centres[logits.argmax(-1)][:, :, None]).norm(dim=-1) > 3 * _SIGMA
    return logits.masked_fill(far, -torch.inf).softmax(-1) @ centres
