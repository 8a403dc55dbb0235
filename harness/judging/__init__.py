"""From a case and what came back to a verdict. Nothing here calls a target."""
