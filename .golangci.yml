version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        apis-stand-alone:
          files: ["**/pkg/apis/**", "!$test"]
          deny:
            - {pkg: github.com/regatta-gs/regatta/internal, desc: the API types depend on nothing of ours}
            - {pkg: k8s.io/client-go, desc: the API types do no I/O}
        plain-client-go:
          deny:
            - {pkg: sigs.k8s.io/controller-runtime, desc: controllers are written on client-go}
  exclusions:
    generated: lax
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
