version: "2"
linters:
  default: standard
  enable: [errorlint, exhaustive, gochecksumtype, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    # The switches that are marked //exhaustive:enforce list every code or verdict.
    exhaustive:
      explicit-exhaustive: true
    gochecksumtype:
      default-signifies-exhaustive: false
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
      # The laws name every kind of entry. Elsewhere, a switch picks the kinds that concern it.
      - {linters: [gochecksumtype], path-except: 'internal/task/(check|apply)\.go'}
      # A wrapped io.EOF is a broken stream, not its end.
      - {linters: [errorlint], source: '[!=]= io\.EOF'}
formatters:
  enable: [gofmt]
run:
  timeout: 20m
  allow-parallel-runners: true
