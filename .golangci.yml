version: "2"
linters:
  default: standard
  enable:
    - errorlint
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Progress and messages: there is nowhere left to report their failure.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        # These always return nil.
        - (*github.com/packmul/packmul/linear.Layer).Close
        - (*github.com/packmul/packmul/linear.File).Close
        - (*github.com/packmul/packmul/nn.Cache).Close
    testifylint:
      disable:
        - float-compare # exact results are the promise
        - require-error # a table's rows go on after one fails
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable:
    - gofmt
