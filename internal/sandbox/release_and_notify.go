package sandbox

import (
	"maps"
	"os"
	"slices"

	"landfall/events"
	"landfall/internal/proc/confine"
)

// ForNotifier returns the environment for notifications.command. It is the operator's, without the paths into a
// checkout, where the command could run code that agents have landed.
func ForNotifier(o Options) []string {
	vars := parseVariables(o.Environ)
	vars.dropPathsIn(o.Checkouts, o.StateDir)
	return vars.pairs()
}

// ForRelease returns the confinement, which is nil when the mode is off, and the environment for a release command. The
// command needs the operator's credentials, and may write wherever the operator may. But it runs code that agents
// wrote, so Landfall's own files stay hidden, and so do the checkouts, which hold its configuration.
func ForRelease(o Options, a Access) (_ *confine.Rules, env []string) {
	vars := parseVariables(o.Environ)
	maps.DeleteFunc(vars, func(name, _ string) bool { return checkNames("env", []string{name}) != nil })
	vars.dropPathsIn(o.Checkouts, o.StateDir)
	vars.trustCopies(o.WorkRoot)
	vars["TMPDIR"], vars["TMP"], vars["TEMP"] = a.Temp, a.Temp, a.Temp
	maps.Copy(vars, parseVariables(a.Env))
	if o.Policy.Mode == events.SandboxOff {
		return nil, vars.pairs()
	}
	// No file can be created directly in the folders above a hidden path, so paths that do not exist are not hidden.
	hide := slices.DeleteFunc(slices.Concat([]string{o.GitDir, o.StateDir, o.WorkRoot}, o.Checkouts, o.Hide), func(path string) bool {
		_, err := os.Lstat(path)
		return os.IsNotExist(err)
	})
	return &confine.Rules{Write: slices.Concat([]string{"/", a.Temp}, a.Write), Hide: hide, Read: o.Readable}, vars.pairs()
}
