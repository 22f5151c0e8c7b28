"""The ways in which arrays are usually laid out, from which shapes are tried where nothing declares them.

No two sizes of a layout are equal, so a forward pass that runs on one does not do so by luck.
"""

from collections.abc import Mapping
from typing import NamedTuple

_SIZES = {"n": 3, "d": 4, "m": 5, "t": 2, "e": 6}
_WIDEST = 32
_IMAGES = {"n": 2, "p": 3, "q": 2}


class ShapeGuesses(NamedTuple):
    """The shapes to try for the first data, for other data, and so on. `counts` are for a constructor's integers.

    A `narrow` layout is a special case of an earlier one, such as a single example. It can excuse, but never prove.
    """

    data: str
    others: tuple[str, ...]
    weights: tuple[str, ...]
    biases: tuple[str, ...]
    targets: tuple[str, ...] = ()
    counts: tuple[str, ...] = ("d", "m")
    sizes: Mapping[str, int] = _SIZES
    narrow: bool = False

    @property
    def masks(self) -> tuple[str, ...]:
        """For each entry of the data, or for each example."""
        axes = self.data.rpartition(":")[2].split()
        return f"mask: {' '.join(axes)}", f"mask: {' '.join(axes[:-1])}"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes.get(axis, 1) for axis in self.data.rpartition(":")[2].split())

    @property
    def is_one_example(self) -> bool:
        return "1" in self.data.split()


def _rows(data: str, gates: str) -> ShapeGuesses:
    """With `gates`, as "4*", the weights of the gates of an LSTM side by side."""
    leading = data.removesuffix(" d")
    others = (data, f"{leading} m", "n m", "d m", "n e d")[: 2 if gates else 5]
    biases = (f"{gates}m", f"1 {gates}m", "d", "1 d")[: 2 if gates else 4]
    targets = (f"labels m: {leading}", f"labels d: {leading}", data, f"{leading} m")
    return ShapeGuesses(data, (*others, "n m"), (f"d {gates}m", f"m {gates}m", f"{gates}m d"), biases, targets)


def _images(height: int, width: int, kernel: str, channels: int = 3) -> list[ShapeGuesses]:
    sizes, counts = _IMAGES | {"h": height, "w": width, "c": channels, "f": 7 - channels}, ("c", "f")
    channels_first = ShapeGuesses("n c h w", ("n c h w",), (f"f c {kernel}",), ("f", "f 1", "c", "1 c 1 1"))
    channels_last = ShapeGuesses("n h w c", ("n h w c",), (f"{kernel} c f",), ("f", "1 1 1 f", "c"))
    return [each._replace(counts=counts, sizes=sizes) for each in (channels_first, channels_last)]


def _square(layout: ShapeGuesses) -> ShapeGuesses:
    data = layout.data.replace("h w", "h h")
    return layout._replace(data=data, others=(data,), narrow=True)


LAYOUTS = (
    _rows("n d", ""),
    ShapeGuesses(
        "d n", ("d n", "m n"), ("m d", "m m", "d m"), ("m 1", "d 1"), ("d n", "m n", "labels m: n", "labels d: n")
    ),
    _rows("n d", "4*"),
    _rows("n d", "3*"),
    _rows("n t d", ""),
    _rows("n t d", "4*"),
    _rows("n t d", "3*"),
    ShapeGuesses("labels d: n t", (), ("d m",), ()),
    ShapeGuesses("labels d: n", (), ("d m",), ()),
    *_images(5, 6, "p q"),
    *_images(5, 7, "p p"),
    *_images(6, 4, "p p"),
    *_images(5, 6, "p q", channels=4),
    *map(_square, (*_images(5, 5, "p p"), *_images(6, 6, "p p"))),
    ShapeGuesses("d", ("d", "m"), ("m d", "d m", "m m", "d"), ("m", "d", ""), ("d", "m", "labels d:"), narrow=True),
    ShapeGuesses("d 1", ("d 1", "m 1"), ("m d", "d m", "m m"), ("m 1", "d 1"), ("d 1", "m 1"), narrow=True),
    ShapeGuesses("1 d", ("1 d", "1 m"), ("d m", "m d", "m m"), ("1 m", "m", "1 d"), ("1 d", "1 m"), narrow=True),
    ShapeGuesses("n d", ("n d",), ("n d",), ("n d", ""), ("n d",), narrow=True),
)


def of_width(width: int) -> list[ShapeGuesses]:
    """Rows and columns for a layer that has chosen its own width. Or an image might fit it by luck."""
    sizes = {name: _SIZES["d"] if size == width else size for name, size in _SIZES.items()} | {"d": width}
    return [each._replace(sizes=sizes) for each in LAYOUTS[:2]] if 1 < width <= _WIDEST and sizes != _SIZES else []


# For two heads, of 3 entries each.
HEADS = tuple(_rows(data, "")._replace(sizes={"n": 5, "t": 4, "d": 6, "m": 8, "e": 7}) for data in ("n t d", "n d"))
# Only a loss is tried with one output. For a layer, these would excuse `db = dout.sum()`.
ONE_OUTPUT = (
    ShapeGuesses("n d", ("n d",), ("d",), ("",), ("n",)),
    ShapeGuesses("n d", ("n d",), ("d 1",), ("",), ("n 1",)),
    ShapeGuesses("d n", ("d n",), ("d 1", "1 d"), ("",), ("1 n",)),
    ShapeGuesses("n 1", ("n 1",), (), (), ("n 1",), narrow=True),
    ShapeGuesses("1 n", ("1 n",), (), (), ("1 n",), narrow=True),
)
