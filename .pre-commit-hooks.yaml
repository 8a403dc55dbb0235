- id: opconform-lint
  name: opconform lint
  description: Find code that breaks when a tensor of shape [1] becomes 0-D
  entry: opconform lint
  language: python
  types: [python]
  files: '(\.py[iw]?|(^|/)[^./]+)$'
