rules:
  # It asks for `uses: $/PATH`, which actionlint rejects, and which cannot name a root's action.
  self-repository:
    disable: true
