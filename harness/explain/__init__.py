"""From failing cases to findings: one for each cause, with its smallest case and its condition."""
