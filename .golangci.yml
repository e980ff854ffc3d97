version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  exclusions:
    presets:
      - std-error-handling
    rules:
      # What is marked as plumbing is there for these very packages.
      - linters: [staticcheck]
        text: "SA1019: .*plumbing"
      - linters: [staticcheck]
        path: _test\.go
        text: "SA1019: .*handlers.Offload"
      - linters: [staticcheck]
        path: planes/(settings/|extension_test)
        text: "SA1019: .*NoSpin"
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
