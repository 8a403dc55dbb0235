"""The ops that resample an image."""

from opconform.cases.op import Op

OPS: list[Op] = []
