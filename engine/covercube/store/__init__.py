"""The Zarr contract: what a store holds, how tasks fill it, and how it is published."""

from covercube.store.array import Array
from covercube.store.draft import Draft, Piece, Slices
from covercube.store.layout import Layout, Variable
from covercube.store.published import Published

__all__ = ["Array", "Draft", "Layout", "Piece", "Published", "Slices", "Variable"]
