"""The blocks of an axis hold each of its positions once."""

import itertools

import pytest

from symnet.kernel.graph import build as b
from symnet.kernel.graph.nodes import leaf
from symnet.kernel.graph.sizes import measure, measure_shape, named, reshape_groups
from symnet.kernel.graph.tensor import walk
from symnet.kernel.proof.layout import Layout, Misfit
from symnet.search import prove_equal

g, c, h = map(named, "gch")


def vector(size):
    return leaf("x", (size,))


def positions(block, sizes):
    strides = measure_shape(block.strides, sizes)
    every = itertools.product(*map(range, measure_shape(block.extents, sizes)))
    return [measure(block.offset, sizes) + sum(i * s for i, s in zip(indices, strides)) for indices in every]


@pytest.mark.parametrize(
    ("node", "size", "extents"),
    [
        (b.section(vector(h + 1), 0, 1, h + 1), h + 1, [(), (h,)]),
        (b.section(vector(h), 0, 0, h - 1), h, [(h - 1,), ()]),
        (b.section(vector(4 * h), 0, h, 2 * h), 4 * h, [(h,), (h,), (2 * h,)]),
        (b.reshape(vector(g * c * h), (g, c, h)), g * c * h, [(g, c, h)]),
        (b.section(b.reshape(vector(2 * h), (h, 2)), 1, 0, 1), 2 * h, [(h,), (h,)]),
    ],
)
def test_blocks_cover_the_axis(node, size, extents):
    blocks = Layout(walk([node])).blocks(size)
    assert [block.extents for block in blocks] == extents
    for sizes in ({g: 1, c: 1, h: 1}, {g: 2, c: 4, h: 3}):
        assert sorted(i for block in blocks for i in positions(block, sizes)) == list(range(measure(size, sizes)))


@pytest.mark.parametrize(
    "nodes",
    [
        [b.section(vector(g + c), 0, 0, g), b.section(vector(g + c), 0, 0, c)],
        [b.reshape(vector(g * c), (g, c)), b.reshape(vector(g * c), (c, g))],
    ],
)
def test_cuts_whose_order_depends_on_the_sizes_name_those_sizes(nodes):
    with pytest.raises(Misfit) as caught:
        Layout(walk(nodes))
    assert caught.value.symbols == {g, c}


def test_a_reshape_falls_into_the_shortest_groups():
    assert list(reshape_groups((h, 1, g, c), (h, g * c, 1))) == [([0], [0]), ([2, 3], [1])]


def test_channels_first_and_channels_last_are_flattened_side_by_side():
    x = leaf("x", (20, 30, 12, 12))
    rows, line = b.reshape(x, (20, 4320)), b.reshape(b.transpose(x, (0, 2, 3, 1)), (86400,))
    assert prove_equal(b.total(rows * rows), b.total(line * line))
