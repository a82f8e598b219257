// Package sandbox runs commands under the kernel's confinement. It needs no agent, no
// other program and no set-up.
//
// By default a command may write to the workspace and to a private scratch folder, and
// read the system and the toolchains on PATH. It sees nothing else of the user's home,
// only an allowlist of the environment, and no network. Nothing that it starts outlives
// it, even if the host is killed. A sandbox that cannot confine refuses to run anything:
// only the tier [Off] runs commands unconfined.
//
// A [Sandbox] keeps one helper process, which is the program's own binary started again.
// The helper takes over while packages are being initialised, so main needs no call for
// it, but the init functions of packages that come earlier do run in the helper too.
//
// docs/reference/sandbox.md has the threat model, and what each tier cannot hold.
package sandbox
