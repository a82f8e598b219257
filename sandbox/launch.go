package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay/sandbox/internal/confine"
)

// An instance is a running sandbox.
type instance struct {
	tier    Tier
	skipped string
	rules   []confine.Rule
	tools   toolEnv
	env     []string
	scratch *scratch
	helper  *confine.Helper
	network network
	cleanup cleanup
}

func (s *Sandbox) launch(ctx context.Context) (*instance, error) {
	in := &instance{}
	if err := s.chooseTier(ctx, in); err != nil {
		_ = in.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("%w: %v", ErrUnavailable, err) //nolint:errorlint // a missing file here is not a missing program
	}
	return in, nil
}

// chooseTier starts each tier in turn, strongest first: only building a sandbox shows
// whether a container or AppArmor allows it.
func (s *Sandbox) chooseTier(ctx context.Context, in *instance) error {
	tiers := []Tier{s.tier}
	switch {
	case s.tier != Auto:
	case runtime.GOOS == "linux":
		tiers = []Tier{Namespaces, Landlock}
	case runtime.GOOS == "darwin":
		tiers = []Tier{Seatbelt}
	default:
		return fmt.Errorf("there is no sandbox for %s: use Linux, or %s to run unconfined", runtime.GOOS, s.turnOff())
	}
	var spec *confine.Spec
	var err error
	var causes, remedies []string
	overrideOwner := os.Geteuid() == 0 && ownedByOthers(s.paths.workspace)
	for _, in.tier = range tiers {
		if in.helper, err = confine.Launch(string(in.tier), overrideOwner); err == nil && spec == nil {
			if spec, err = s.plan(in, overrideOwner); err != nil {
				return err
			}
		}
		if err == nil {
			err = s.build(ctx, in, spec)
		}
		if err == nil {
			in.env = mergeEnv(inheritedEnv(s.paths.guest), in.tools.always, privateEnv(in, s.paths.cache))
			return s.openHosts(in, s.hosts...)
		}
		if confine.PathFailed(err) {
			return fmt.Errorf("the %s tier works here, but not with these paths: %s: mend or remove that path", in.tier, display(err.Error()))
		}
		if in.helper != nil {
			in.helper.Close()
		}
		causes = append(causes, fmt.Sprintf("The %s tier cannot start: %v.", in.tier, err))
		remedies = append(remedies, s.remedy(in.tier, err)...)
		in.skipped = strings.Join(slices.Concat(causes, remedies), " ")
	}
	if s.tier == Auto {
		remedies = append(remedies, "To run unconfined, "+s.turnOff()+".")
	} else {
		remedies = append(remedies, s.say(
			"With Config.Tier, Auto picks the strongest tier that works, and Off runs unconfined.",
			"--sandbox auto picks the strongest tier that works, and --sandbox off runs unconfined."))
	}
	return errors.New(strings.Join(causes, " ") + "\n" + strings.Join(remedies, " "))
}

// plan makes the scratch folder, and works out what is the same for every tier.
func (s *Sandbox) plan(in *instance, overrideOwner bool) (_ *confine.Spec, err error) {
	if in.scratch, err = newScratch(); err != nil {
		return nil, fmt.Errorf("no scratch folder (%w): set TMPDIR to a writable folder", err)
	}
	policy := s.paths.policy(in.scratch.own())
	in.tools = findTools(policy)
	if runtime.GOOS == "darwin" && s.tier != Off {
		env, err := macOSEnv(in.scratch)
		if err != nil {
			return nil, err
		}
		in.tools.always = append(in.tools.always, env...)
	}
	if err := policy.addGit(in.scratch.home()); err != nil {
		return nil, err
	}
	cache := in.scratch.cache(s.paths.cache)
	policy.sharePackages(in.scratch.home(), cache)
	in.cleanup.git, in.cleanup.evict = policy.watchGit(in.scratch.own(), s.tier), policy.evict
	in.cleanup.pnpm = s.paths.newPnpmStores(in.scratch.home(), cache)
	in.cleanup.paths, in.cleanup.neighbours = &paths{}, map[string]bool{}
	if s.tier != Off {
		in.cleanup.paths = s.paths
	}
	in.rules = policy.rules()
	spec := &confine.Spec{
		Scratch: in.scratch.path, Rules: in.rules, Links: policy.links, Limits: s.limits, WithholdABI: s.withholdABI,
		UID: os.Geteuid(), GID: os.Getegid(), OverrideOwner: overrideOwner, WithholdBroker: s.withholdBroker,
	}
	if s.tier != Off {
		spec.Evict = policy.evict
	}
	if s.paths.guest {
		for _, hidden := range s.paths.hide {
			spec.Unlisted = append(spec.Unlisted, hidden.path)
		}
	}
	return spec, nil
}

func (s *Sandbox) build(ctx context.Context, in *instance, spec *confine.Spec) error {
	if err := s.checkEnforceable(in.tier, spec.Rules); err != nil {
		return err
	}
	spec.Tier = string(in.tier)
	return in.helper.Build(ctx, spec)
}

// ownedByOthers reports whether a folder, or one on the way to it, belongs to another user, as
// a checkout that is mounted into a container does.
func ownedByOthers(dir string) bool {
	return !ownedByUs(dir) || dir != filepath.Dir(dir) && ownedByOthers(filepath.Dir(dir))
}

// checkEnforceable refuses a policy that the tier cannot enforce.
func (s *Sandbox) checkEnforceable(tier Tier, rules []confine.Rule) error {
	if tier != LandlockOnly {
		return nil
	}
	if len(s.paths.protected) > 0 {
		return fmt.Errorf("it cannot keep %s read-only inside a writable folder, so it cannot honour %s; drop that, or use another tier",
			display(s.paths.protected[0].path), s.say("Config.Protect", "--protect"))
	}
	if len(s.hosts) > 0 {
		return fmt.Errorf("it has no network, so it cannot honour %s; drop that", s.say("Config.Net", "--allow-net"))
	}
	for _, hidden := range rules {
		for _, open := range rules {
			if hidden.Access == confine.Hide && open.Access == confine.Write && confine.Within(hidden.Path, open.Path) {
				return fmt.Errorf("it cannot hide %s inside the writable %s; move it%s, or choose a narrower folder",
					display(hidden.Path), display(open.Path), s.say("", " (BELAY_HOME sets where Belay keeps its state)"))
			}
		}
	}
	return nil
}

func (s *Sandbox) turnOff() string { return s.say("set Config.Tier to Off", "pass --sandbox off") }

// remedy says what to do about a tier that cannot start, if that is known.
func (s *Sandbox) remedy(tier Tier, err error) []string {
	switch {
	case confine.BrokerFailed(err):
		return []string{"The supervisor needs Linux 5.19 and ptrace_scope below 2; " + s.say("the tier LandlockOnly", "--sandbox landlock-only") +
			" runs without it, but lets commands plant git hooks and change your files' modes."}
	case tier != Namespaces || runtime.GOOS != "linux":
		return nil
	case readSetting("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return []string{"AppArmor restricts user namespaces here: install the profile in Belay's packaging/apparmor."}
	}
	return []string{"Namespaces need Linux 5.12, and in Docker --security-opt seccomp=unconfined" +
		" --security-opt apparmor=unconfined --security-opt systempaths=unconfined."}
}

func readSetting(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func (in *instance) close() error {
	if in.helper != nil {
		in.helper.Close()
	}
	if in.network.proxy != nil {
		in.network.proxy.Close()
	}
	if in.scratch == nil {
		return nil
	}
	return in.scratch.remove()
}
