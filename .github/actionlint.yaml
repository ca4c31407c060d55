paths:
  .github/workflows/gate.yml:
    ignore:
      # GitHub has had both since April 2026, and this release of actionlint does not know them.
      - 'property "workflow_(repository|sha)" is not defined'
