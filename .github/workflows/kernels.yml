# Make `kernels / gate` a required check. A `paths` filter here would leave it pending for ever.
name: kernels

on:
  pull_request:
    types: [opened, synchronize, reopened, ready_for_review, labeled, unlabeled]
  merge_group:

permissions: {}

concurrency:
  group: kernels-${{ github.ref }}
  cancel-in-progress: true

jobs:
  kernels:
    name: kernels
    uses: ./.github/workflows/gate.yml
    permissions:
      contents: read
      pull-requests: write # For the comment.
