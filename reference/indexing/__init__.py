"""References for the ops that move elements: changes of shape, joins and cuts, and indexing."""
