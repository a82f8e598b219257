package main

import "github.com/spf13/cobra"

// addChat makes the bare command a chat.
func addChat(*cobra.Command) {}
