package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
)

// options are the flags that commands share.
type options struct {
	process
	config.Request
	json           bool
	check          checkOptions
	givenAgentName string
	// branch gives the session one, unless it has one.
	branch bool
	// lastTurn and store are set where a turn is resumed.
	lastTurn belay.Turn
	store    belay.Store
}

// addFlags gives a command the settings that it has a use for.
func (o *options) addFlags(cmd *cobra.Command, use func(*config.Key) bool) {
	cmd.Flags().StringVar(&o.Workspace, "workspace", "", "the `DIR` to work in (default: the current folder)")
	cmd.Flags().StringVar(&o.Config, "config", "", "a config `FILE` in place of your own")
	o.addSettings(cmd, use)
}

func (o *options) addSettings(cmd *cobra.Command, use func(*config.Key) bool) {
	flags := cmd.Flags()
	flags.SortFlags = false
	for _, key := range config.Keys() {
		if !use(key) {
			continue
		}
		usage := key.Usage
		if key.Repeatable {
			usage += "; repeatable"
		}
		flag := flags.VarPF(settingFlag{o, key}, key.Name, "", usage)
		if key.Arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
}

func everyKey(*config.Key) bool { return true }

func sandboxKeys(key *config.Key) bool { return key.Confines }

// settings reads the settings, and neither prints nor makes anything.
func (o *options) settings() (*config.Settings, error) {
	request := o.Request
	request.Env = o.env
	return config.Load(request)
}

// load reads the settings, and makes Belay's folder, which the sandbox must hide.
func (o *options) load() (*config.Settings, error) {
	s, err := o.settings()
	if err != nil {
		return nil, err
	}
	for _, warning := range s.Warnings {
		o.warn("%s", warning)
	}
	return s, s.Home.Make()
}

// A settingFlag passes its text on, for package config to read like any other source's.
type settingFlag struct {
	o   *options
	key *config.Key
}

func (f settingFlag) Set(text string) error {
	// A path that is typed starts at the current folder, and must lead to the same
	// place when the turn is resumed from another.
	if f.key.Name == "model" {
		text = absoluteModel(text)
	} else if f.key.IsPath && !strings.HasPrefix(text, "~") {
		text = absolute(text)
	}
	f.o.Flags = append(f.o.Flags, config.Value{Name: f.key.Name, Text: text})
	return nil
}

func (f settingFlag) String() string { return "" }

func (f settingFlag) Type() string {
	if f.key.Arg == "" {
		return "bool"
	}
	return f.key.Arg
}

func absoluteModel(name string) string {
	if script, ok := strings.CutPrefix(name, "replay/"); ok {
		return "replay/" + absolute(script)
	}
	return name
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil && path != "" {
		return abs
	}
	return path
}

const storeUsage = "a PostgreSQL `URL` to keep sessions in (default: BELAY_STORE, else SQLite)"

// addServiceFlags gives a command every setting, and those that only a service has.
func (o *options) addServiceFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.Postgres, "store", "", storeUsage)
	cmd.Flags().StringVar(&o.Tenants, "tenants", "", "the `DIR` that holds a workspace for each tenant (default: tenants in BELAY_HOME)")
	o.addFlags(cmd, everyKey)
}

func (o *options) loadModels() (*config.Settings, []belay.Model, error) {
	s, err := o.load()
	if err != nil {
		return nil, nil, err
	}
	models, err := s.Models()
	return s, models, err
}
