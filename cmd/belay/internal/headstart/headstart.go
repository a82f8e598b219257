// Package headstart starts the sandbox's helper while the rest of the program is
// still being initialised, which takes about as long. It has to be a package of its
// own, with no heavy import, for Go to initialise it that early.
package headstart
