"""How the calls of each family are put together."""
