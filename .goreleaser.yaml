# CONTRIBUTING.md says how to make a release.
version: 2
project_name: zanjir

before:
  hooks:
    - rm -rf build
    - go run ./internal/cli/reference build
    - gzip -9nr build/man

builds:
  - main: ./cmd/zanjir
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true]
    ldflags: ["-s -w -X github.com/zanjir/zanjir/internal/cli.release={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides: [{goos: windows, formats: [zip]}]
    wrap_in_directory: true
    files:
      - LICENSE
      - "*.md"
      - docs
      - {src: build/man, dst: man}
      - {src: build/completions, dst: completions}

nfpms:
  - formats: [deb]
    maintainer: The zanjir authors
    description: Gateway that makes the actions of AI agents attributable and stoppable
    license: Apache-2.0
    section: net
    dependencies: [ca-certificates]
    contents:
      - {src: "build/man/*", dst: /usr/share/man/man1/}
      - {src: build/completions/zanjir.bash, dst: /usr/share/bash-completion/completions/zanjir}
      - {src: build/completions/zanjir.zsh, dst: /usr/share/zsh/vendor-completions/_zanjir}
      - {src: build/completions/zanjir.fish, dst: /usr/share/fish/vendor_completions.d/zanjir.fish}
      - {src: deploy/zanjir.service, dst: /usr/lib/systemd/system/zanjir.service}
      - {src: deploy/debian/sysusers.conf, dst: /usr/lib/sysusers.d/zanjir.conf}
      - {src: deploy/apparmor, dst: /usr/share/zanjir/apparmor}
      - {dst: /etc/zanjir, type: dir}
      - {src: LICENSE, dst: /usr/share/doc/zanjir/copyright}
      - {src: "*.md", dst: /usr/share/doc/zanjir/}
      - {src: docs, dst: /usr/share/doc/zanjir/docs, type: tree}
    scripts:
      postinstall: deploy/debian/postinst
      preremove: deploy/debian/prerm

# CHANGELOG.md is written by hand.
changelog: {disable: true}
release: {draft: true}
