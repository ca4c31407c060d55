targets:
  sm90: {runs_on: [self-hosted, sm90]}
  gfx942: {emulate: true}
