package gitexec

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// hookEvents are the hooks that git runs in a repository with a checkout.
var hookEvents = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg",
	"post-commit", "pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update", "proc-receive", "post-receive",
	"post-update", "reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite", "sendemail-validate", "post-index-change",
}

// hookNames are the values of NAME for which hook.NAME.enabled=false must be set to disable the hooks that are defined
// in git's config. Setting core.hooksPath does not disable those.
type hookNames []string

// falseVariable is an environment variable that is "false" in every git that we start. It is for --config-env, which
// unlike -c accepts a key that contains an equals sign.
const falseVariable = "LANDFALL_FALSE"

func (names hookNames) flags() (flags []string) {
	for _, entry := range names.disablingConfig() {
		flags = append(flags, "--config-env="+entry.key+"="+falseVariable)
	}
	return flags
}

func (names hookNames) disablingConfig() (disablingConfig settings) {
	for _, name := range names {
		disablingConfig = append(disablingConfig, setting{"hook." + name + ".enabled", "false"})
	}
	return disablingConfig
}

// configHooks returns the name of every hook event, and of every hook that the config defines. Both are needed. Git
// 2.55 can disable a whole event, which also covers a hook that is added while git runs. But 2.54 cannot, and no
// version does if the config has a hook with the same name as the event.
func (r *Repo) configHooks(ctx context.Context) (hookNames, error) {
	if !r.version.atLeast(hasConfigHooks) {
		return nil, nil
	}
	scan, err := r.scanConfig(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Clone(hookEvents)
	for _, entry := range scan.settings {
		if entry.is("hook", "event") {
			names = appendOnce(names, strings.TrimSuffix(strings.TrimPrefix(entry.key, "hook."), ".event"))
		}
	}
	return names, nil
}

// submoduleHooks is configHooks for the submodule that is checked out at dir, and for those inside it.
func (r *Repo) submoduleHooks(ctx context.Context, dir string) (hookNames, error) {
	if !r.version.atLeast(hasConfigHooks) {
		return nil, nil
	}
	sub := &Repo{Root: dir, program: r.program, env: r.env, processes: r.processes}
	if err := sub.discover(ctx); err != nil || sub.Root == r.Root {
		return nil, err
	}
	names, err := sub.configHooks(ctx)
	if err != nil {
		return nil, err
	}
	index, err := sub.git(ctx, "ls-files", "--stage", "-z")
	for _, record := range splitNUL(index) {
		_, name, _ := strings.Cut(record, "\t")
		if nested := filepath.Join(dir, name); err == nil && strings.HasPrefix(record, string(ModeSubmodule)) && isDir(nested) && exists(nested+"/.git") {
			var more hookNames
			more, err = sub.submoduleHooks(ctx, nested)
			names = append(names, more...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
