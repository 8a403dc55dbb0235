"""References for the elementwise ops."""

from opconform.reference.elementwise import activations, binary, unary

REFERENCES = unary.REFERENCES | activations.REFERENCES | binary.REFERENCES
