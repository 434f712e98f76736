name: Kernel report
description: One field of each type.
title: "[Kernel]: "
labels: bug, kernel
assignees: []
body:
  - type: markdown
    attributes:
      value: Thank you.
  - type: input
    id: version
    attributes:
      label: Version
      placeholder: "1.0"
    validations:
      required: true
  - type: textarea
    attributes:
      label: Steps
      value: "1."
      render: shell
    validations:
      min_length: 10
  - type: dropdown
    id: gpu
    attributes:
      label: GPU
      multiple: true
      default: 1
      options:
        - SM90 (H100, H200)
        - SM90
        - Other, or unknown
    validations:
      required: true
  - type: checkboxes
    attributes:
      label: Checks
      options:
        - label: I searched
          required: true
        - label: I tried the newest release
  - type: upload
    attributes:
      label: Trace
    validations:
      accept: .json, .tar.gz
