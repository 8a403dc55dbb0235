from opconform.reference.conventions.record import Convention

CONVENTIONS: tuple[Convention, ...] = ()
