# See docs/guide/install.md. The tests in packaging build and install the host's .deb from this file.
version: 2
project_name: belay

builds:
  - main: ./cmd/belay
    targets: [linux_amd64_v1, linux_arm64, darwin_amd64_v1, darwin_arm64, windows_amd64_v1]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/belay/belay/internal/cli.stamped=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    wrap_in_directory: true
    files: [LICENSE, README.md, docs, packaging/apparmor, packaging/completions]

nfpms:
  - formats: [deb]
    file_name_template: "{{ .ConventionalFileName }}"
    maintainer: The Belay authors <maintainers@users.noreply.belay.example>
    license: MIT
    section: devel
    description: |-
      runtime for a language model's tool-calling work
      Belay runs a model's commands in a kernel sandbox, records what happened as
      typed facts, and goes on after any crash.
    recommends: [ca-certificates, git]
    suggests: [chromium]
    mtime: "{{ .CommitDate }}"
    umask: 0o022
    contents:
      - { src: packaging/completions/belay.bash, dst: /usr/share/bash-completion/completions/belay }
      - { src: packaging/completions/belay.fish, dst: /usr/share/fish/vendor_completions.d/belay.fish }
      - { src: packaging/completions/belay.zsh, dst: /usr/share/zsh/vendor-completions/_belay }
      - { src: LICENSE, dst: /usr/share/doc/belay/copyright }
      - { src: copyright, dst: /usr/share/doc/belay/LICENSE, type: symlink } # for the README's link
      - { src: README.md, dst: /usr/share/doc/belay/README.md }
      - { src: docs, dst: /usr/share/doc/belay/docs }
      # Not in /etc/apparmor.d: AppArmor 3 cannot parse it, and what it grants is the administrator's choice.
      - { src: packaging/apparmor/belay, dst: /usr/share/apparmor/extra-profiles/belay }

checksum:
  name_template: checksums.txt

# The module is not published.
release:
  disable: true
changelog:
  disable: true
