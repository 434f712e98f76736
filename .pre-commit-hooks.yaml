- id: cuspect-arch-lint
  name: cuspect arch lint
  description: Find mistakes in CUDA target lists.
  entry: cuspect arch lint
  language: python
  types: [text]
  require_serial: true
