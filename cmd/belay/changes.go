package main

import "context"

func (a *assembly) addChanges(context.Context) error { return nil }
