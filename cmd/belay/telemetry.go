package main

import "context"

func (a *assembly) addTelemetry(context.Context) error { return nil }
