package sandbox

import (
	"maps"
	"os"
	"slices"

	"landfall/events"
	"landfall/internal/proc"
)

// ForNotifier returns the environment for the command that takes notifications: the
// operator's, without the paths that would lead it to what has landed in a checkout.
func ForNotifier(o Options) []string {
	vars := parseVariables(o.Environ)
	vars.dropPathsIn(o.Checkouts, o.StateDir)
	return vars.pairs()
}

// ForRelease returns the confinement, which is nil when the mode is off, and the
// environment for a command that deploys. It needs the operator's credentials, and
// may write what the operator may. But it runs code that agents wrote, so
// Landfall's own files and the checkouts, which hold its config, stay hidden.
func ForRelease(o Options, a Access) (confine *proc.Confinement, env []string) {
	vars := parseVariables(o.Environ)
	maps.DeleteFunc(vars, func(name, _ string) bool { return checkNames([]string{name}) != nil })
	vars.dropPathsIn(o.Checkouts, o.StateDir)
	vars.trustCopies(o.WorkRoot)
	vars["TMPDIR"], vars["TMP"], vars["TEMP"] = a.Temp, a.Temp, a.Temp
	maps.Copy(vars, parseVariables(a.Env))
	if o.Policy.Mode == events.SandboxOff {
		return nil, vars.pairs()
	}
	// Hiding a path keeps new files out of the folders above it, so none is hidden in vain.
	hide := slices.DeleteFunc(slices.Concat([]string{o.GitDir, o.StateDir, o.WorkRoot}, o.Checkouts, o.Hide), func(path string) bool {
		_, err := os.Lstat(path)
		return os.IsNotExist(err)
	})
	return &proc.Confinement{Write: slices.Concat([]string{"/", a.Temp}, a.Write), Hide: hide, Read: o.Readable}, vars.pairs()
}
