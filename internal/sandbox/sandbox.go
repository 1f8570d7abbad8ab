// Package sandbox decides which files and environment variables agents and gate commands may use. Package proc enforces it.
package sandbox

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/proc"
)

// A Kind says what is being confined.
type Kind string

// The kinds of process. Gate covers the project's test and set-up commands, which run code that agents wrote.
const (
	Agent Kind = "agent"
	Gate  Kind = "gate"
)

// Options describe one repository on one machine. Paths are absolute.
type Options struct {
	Policy events.Sandbox
	// Checkouts are the operator's working trees, and GitDir is the repository's
	// git folder, which holds the store. They are hidden, apart from Readable.
	Checkouts []string
	GitDir    string
	Readable  []string
	// StateDir is the repository's folder under the user's state folder. The caches go there.
	StateDir string
	// WorkRoot holds all working copies. A process sees only its own.
	WorkRoot string
	// Hide adds further secrets of Landfall's, such as NATS credentials.
	Hide []string
	// Environ is the daemon's environment; nil means this process's.
	Environ []string
}

// An Access lists what one process needs in addition to what every process of its kind gets.
type Access struct {
	Kind Kind
	// Write and Read are the working copy and what the program itself needs. They must exist.
	Write, Read []string
	// Temp becomes TMPDIR. Keeping the same path for the same copy makes starts cheaper.
	Temp string
	// Programs, if set, is a folder that goes first on PATH.
	Programs string
	// Env holds NAME=value pairs, which win over all others.
	Env []string
}

// A Sandbox builds the confinement and the environment of each process. It is safe for concurrent use.
type Sandbox struct {
	off           bool
	write, read   []string
	agents, gates kindRules
	user          *user
}

// kindRules are the parts of a sandbox that differ between agents and gates.
type kindRules struct {
	cache string
	hide  []string
	env   variables
}

// New checks the policy, and creates the caches and any writable folder that is missing.
// The logins are hidden from gates.
func New(o Options, logins AgentLogins) (*Sandbox, error) {
	u, err := newUser(o.Environ)
	if err != nil {
		return nil, err
	}
	if !filepath.IsAbs(o.StateDir) {
		return nil, errors.Newf("the state folder %q is not an absolute path", o.StateDir)
	}
	own := slices.DeleteFunc(append([]string{o.GitDir, o.StateDir, o.WorkRoot}, o.Hide...), isEmpty)
	writable, err := writablePaths(o.Policy.Writable, u, own)
	if err != nil {
		return nil, err
	}
	if err := checkNames(o.Policy.Env); err != nil {
		return nil, err
	}
	s := &Sandbox{
		off:   o.Policy.Mode == events.SandboxOff,
		write: writable,
		user:  u,
		read:  append(u.namedCredentials(o.Policy.Env), o.Readable...),
	}
	hide := slices.DeleteFunc(slices.Concat(own, o.Checkouts, u.credentials()), isEmpty)
	s.agents = newKindRules(Agent, &o, u, hide)
	s.gates = newKindRules(Gate, &o, u, slices.Concat(hide, u.loginPaths(logins), u.loginPaths(otherLogins())))
	if err := s.Prepare(); err != nil {
		return nil, err
	}
	return s, nil
}

// Inherited returns the sandbox of a process that is itself in one. What it starts keeps its limits, its caches and its
// environment.
func Inherited(environ []string) *Sandbox {
	rules := kindRules{env: parseVariables(environ)}
	return &Sandbox{off: true, agents: rules, gates: rules}
}

func isEmpty(s string) bool { return s == "" }

func newKindRules(kind Kind, o *Options, u *user, hide []string) kindRules {
	p := kindRules{cache: filepath.Join(CacheDir(o.StateDir), string(kind)), hide: hide, env: u.env.needed()}
	u.redirectCaches(p.env, p.cache)
	for _, name := range o.Policy.Env {
		if value, set := u.env[name]; set {
			p.env[name] = value
		}
	}
	p.env.dropPathsIn(o.Checkouts, o.StateDir)
	p.env.trustCopies(o.WorkRoot)
	p.env["HOME"] = u.home
	return p
}

// CacheDir returns the folder of all build caches.
func CacheDir(stateDir string) string { return filepath.Join(stateDir, "cache") }

// Prepare creates the caches and any writable folder that is missing. Call it again after deleting the caches.
func (s *Sandbox) Prepare() error {
	for _, cache := range []string{s.agents.cache, s.gates.cache} {
		if err := s.user.createCache(cache); err != nil {
			return errors.WithHintf(errors.Wrap(err, "prepare the build caches"),
				"make sure that %s can be written; it is safe to delete", cache)
		}
	}
	if s.off {
		return nil
	}
	// Landlock can only allow access to paths that exist.
	for _, path := range s.write {
		if _, err := os.Stat(path); err == nil {
			continue
		}
		if err := os.MkdirAll(path, 0o700); err != nil {
			return errors.WithHint(errors.Wrap(err, "sandbox.writable"), "create the path, or take it off the list")
		}
	}
	return nil
}

// For returns the confinement, which is nil when the mode is off, and the whole
// environment for one process. A kind that is not Agent is treated as Gate.
func (s *Sandbox) For(a Access) (confine *proc.Confinement, env []string) {
	p := &s.gates
	if a.Kind == Agent {
		p = &s.agents
	}
	// The cache may have been deleted. If it cannot be made again, the tool that needs it says so.
	_ = os.MkdirAll(p.cache, 0o700)

	vars := maps.Clone(p.env)
	write := slices.Concat(a.Write, s.write, []string{p.cache})
	if a.Temp != "" {
		write = append(write, a.Temp)
		vars["TMPDIR"], vars["TMP"], vars["TEMP"] = a.Temp, a.Temp, a.Temp
	}
	if a.Programs != "" {
		vars["PATH"] = a.Programs + string(filepath.ListSeparator) + vars["PATH"]
	}
	maps.Copy(vars, parseVariables(a.Env))
	if s.off {
		return nil, vars.pairs()
	}
	return &proc.Confinement{Write: write, Hide: slices.Clone(p.hide), Read: slices.Concat(a.Read, s.read)}, vars.pairs()
}

// writablePaths expands sandbox.writable. It may name any path but Landfall's own files.
func writablePaths(listed []string, u *user, own []string) ([]string, error) {
	var paths []string
	for _, entry := range listed {
		path := entry
		if entry == "~" || strings.HasPrefix(entry, "~/") {
			path = filepath.Join(u.home, entry[1:])
		}
		if !filepath.IsAbs(path) {
			return nil, errors.WithHint(errors.Newf("sandbox.writable: %q is not an absolute path", entry),
				"start it with / or ~/; a working copy is writable already")
		}
		if inAny(path, own) {
			return nil, errors.WithHint(errors.Newf("sandbox.writable: %q would let agents change Landfall's own files", entry),
				"name a path outside the git folder, the state folder and the working copies")
		}
		paths = append(paths, filepath.Clean(path))
	}
	return paths, nil
}

// inAny reports whether path is in one of the roots, by its name or through links.
func inAny(path string, roots []string) bool {
	resolved := proc.RealPath(path)
	return slices.ContainsFunc(roots, func(root string) bool {
		return root != "" && (proc.Within(filepath.Clean(path), filepath.Clean(root)) || proc.Within(resolved, proc.RealPath(root)))
	})
}
