version: "2"
linters:
  default: standard
  enable: [errorlint, exhaustive, gochecksumtype, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    # A switch on a kind of entry, a code or a verdict lists them all, or has a default.
    exhaustive:
      default-signifies-exhaustive: true
    gochecksumtype:
      default-signifies-exhaustive: true
    misspell:
      mode: restricted
    usestdlibvars:
      http-method: false
      http-status-code: false
    errcheck:
      exclude-functions:
        - (*github.com/spf13/cobra.Command).MarkFlagRequired
  exclusions:
    presets: [std-error-handling]
    rules:
      # A wrapped io.EOF is a broken stream, not its end.
      - {linters: [errorlint], source: '[!=]= io\.EOF'}
formatters:
  enable: [gofmt]
run:
  timeout: 20m
  allow-parallel-runners: true
