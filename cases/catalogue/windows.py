"""Convolutions and poolings."""

from opconform.cases.op import Op

OPS: list[Op] = []
