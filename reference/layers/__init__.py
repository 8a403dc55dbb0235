"""References for layers, linear algebra and the losses beyond the first few."""

from opconform.reference.layers import attention, contractions, ctc, determinants, losses, norms, rows

REFERENCES = {
    name: reference
    for module in (rows, attention, contractions, determinants, norms, losses, ctc)
    for name, reference in module.REFERENCES.items()
}
