// Package sandbox decides which files, variables and hosts agents and gate commands may use. Package confine enforces
// it, and package proxy is the way to the hosts.
package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/proc/confine"
)

// A Kind says whose code is being confined. Each kind has a cache of its own, so that none can plant a result for another.
type Kind string

// The kinds of process.
const (
	// Agent is an agent that writes to its copy, and Reviewer one that only reads, such as the judge.
	Agent    Kind = "agent"
	Reviewer Kind = "reviewer"
	// Gate is the project's commands on code that no judge has passed, and Train the same on the base and on code that one has.
	Gate  Kind = "gate"
	Train Kind = "train"
)

func (k Kind) isAgent() bool { return k == Agent || k == Reviewer }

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
	// Commands are the command lines that test the project, and Setup is gate.setup. The files that they name may be read.
	Commands []string
	Setup    string
	// GitConfig is the text of each private home's .gitconfig.
	GitConfig string
	// Runner runs the operator's tools, to ask them for their registries.
	Runner  *proc.Runner
	Masker  *proc.Masker
	Support proc.Support
}

// A Sandbox builds the confinement and the environment of each process. It is safe for concurrent use.
type Sandbox struct {
	policy events.Sandbox
	// inherited is set in a process that is itself confined, and passes on what it has.
	off, inherited, namespaces bool
	user                       *user
	runner                     *proc.Runner
	masker                     *proc.Masker
	seeding                    sync.Mutex
	// env is what every command inherits.
	env variables

	stateDir  string
	checkouts []string
	// read, setupRead and write are the lists of the config, and repository is what copies need of the repository.
	read, setupRead, write, repository []string
	// hide is hidden from every command, and includes credentials. Logins are hidden from gates too.
	hide, credentials, logins []string
	// closed are the paths in which no setting or variable opens anything.
	closed []string

	commands   []string
	setup      string
	gitConfig  string
	toolchains map[toolchainRoot]string
	tools      toolPaths
	cacheLinks []cacheLink
	// network is nil if it is open.
	network *network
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
	s := &Sandbox{
		policy: o.Policy, off: o.Policy.Mode == events.SandboxOff, namespaces: o.Support.NoNamespaces == nil, user: u, runner: o.Runner, masker: o.Masker,
		stateDir: o.StateDir, checkouts: o.Checkouts, repository: o.Readable, commands: o.Commands, setup: o.Setup, gitConfig: o.GitConfig,
		credentials: u.credentials(), logins: slices.Concat(u.loginPaths(logins), u.loginPaths(otherLogins())), toolchains: u.toolchains(),
	}
	if s.ClosesNetwork() && !s.namespaces {
		return nil, noNamespaces(o.Support.NoNamespaces)
	}
	if err := cmp.Or(s.readLists(o), checkNames("env", o.Policy.Env), checkNames("setup_env", o.Policy.SetupEnv)); err != nil {
		return nil, err
	}
	s.inheritVariables(o.WorkRoot)
	s.cacheLinks = slices.DeleteFunc(slices.Clone(cacheLinks), func(link cacheLink) bool { return link.program != "" && s.findProgram(link.program) == "" })
	if s.ClosesNetwork() {
		if s.network, err = s.newNetwork(); err != nil {
			return nil, err
		}
	}
	if err := s.Prepare(); err != nil {
		return nil, err
	}
	return s, nil
}

// Inherited returns the sandbox of a process that is itself in one. What it starts keeps its limits, its caches and its
// environment.
func Inherited(environ []string) *Sandbox {
	return &Sandbox{off: true, inherited: true, env: parseVariables(environ)}
}

// readLists expands the config's lists of paths. They may name any path but Landfall's own files.
func (s *Sandbox) readLists(o Options) (err error) {
	own := slices.DeleteFunc(append([]string{o.GitDir, o.StateDir, o.WorkRoot}, o.Hide...), func(path string) bool { return path == "" })
	expand := func(key string, entries []string) (paths []string) {
		for _, entry := range entries {
			switch path := s.user.expand(entry); {
			case !filepath.IsAbs(path):
				err = errors.CombineErrors(err, errors.WithHint(errors.Newf("sandbox.%s: %q is not an absolute path", key, entry),
					"start it with / or ~/; a working copy is open already"))
			case inAny(path, own):
				err = errors.CombineErrors(err, errors.WithHint(errors.Newf("sandbox.%s: %q would let agents reach Landfall's own files", key, entry),
					"name a path outside the git folder, the state folder and the working copies"))
			default:
				paths = append(paths, filepath.Clean(path))
			}
		}
		return paths
	}
	s.read, s.setupRead, s.write = expand("readable", o.Policy.Readable), expand("setup_readable", o.Policy.SetupReadable), expand("writable", o.Policy.Writable)
	s.hide = slices.Concat(own, o.Checkouts, s.credentials, []string{s.user.home})
	s.closed = withRealPaths(slices.Concat(own, o.Checkouts, s.write, []string{"/dev", "/proc"})...)
	for _, path := range s.openable(s.user.pathsIn(o.Policy.SetupEnv)) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			s.setupRead = append(s.setupRead, path)
		}
	}
	return err
}

func (s *Sandbox) inheritVariables(workRoot string) {
	s.env = s.user.env.needed()
	if !s.off {
		for name := range s.env {
			// A tool's own proxy, such as PIP_PROXY, cannot be reached from a closed network.
			if listed(homeVariables, name) || s.ClosesNetwork() && listed("*_PROXY", name) {
				delete(s.env, name)
			}
		}
		s.env["MISE_CEILING_PATHS"] = workRoot // Above that are the operator's own settings, which it may not read.
		for root, path := range s.toolchains {
			if root.variable != "" {
				s.env[root.variable] = path
			}
		}
	}
	s.env.addListed(s.user.env, s.policy.Env)
	s.env.dropPathsIn(s.checkouts, s.stateDir)
	s.env.trustCopies(workRoot)
	if downloads := s.user.goDownloads(); downloads != "" && !slices.Contains(s.policy.Env, "GOPROXY") {
		if tool := s.findProgram("go"); tool != "" {
			s.env["GOPROXY"] = goProxyWith(downloads, strings.TrimSpace(s.ask(tool, "$tool env GOPROXY")))
		}
	}
}

func (s *Sandbox) cache(kind Kind) string { return filepath.Join(CacheDir(s.stateDir), string(kind)) }

// Prepare creates the caches and any writable folder that is missing. Call it again after deleting the caches.
func (s *Sandbox) Prepare() error {
	for _, kind := range []Kind{Agent, Reviewer, Gate, Train} {
		if err := os.MkdirAll(s.cache(kind), 0o700); err != nil {
			return errors.WithHintf(errors.Wrap(err, "prepare the build caches"),
				"make sure that %s can be written; it is safe to delete", s.cache(kind))
		}
	}
	if s.off {
		return nil
	}
	// Access can only be given to paths that exist. One with an extension is taken for a file or a socket, which its owner makes.
	for _, path := range s.write {
		if exists(path) || strings.Contains(strings.TrimPrefix(filepath.Base(path), "."), ".") {
			continue
		}
		if err := os.MkdirAll(path, 0o700); err != nil {
			return errors.WithHint(errors.Wrap(err, "sandbox.writable"), "create the path, or take it off the list")
		}
	}
	return nil
}

// Missing returns the paths in the config's lists that do not exist.
func (s *Sandbox) Missing() []string {
	return slices.DeleteFunc(slices.Concat(s.read, s.setupRead, s.write), exists)
}

// SetupFiles returns the paths of sandbox.setup_readable, and the files that the variables of sandbox.setup_env name.
func (s *Sandbox) SetupFiles() []string { return s.setupRead }

// ClosesNetwork reports whether commands reach other hosts only through the proxy.
func (s *Sandbox) ClosesNetwork() bool { return s.policy.ClosesNetwork() }

// RunsShare reports whether commands that run side by side can meet on a port, or at a listed service.
func (s *Sandbox) RunsShare() bool {
	return !s.ClosesNetwork() || !confine.HasPrivateLoopback || len(s.policy.Ports) > 0 || slices.ContainsFunc(s.write, leadsToService)
}

// socketDepth is how many levels of a writable folder are searched for a socket. The folder may be a large cache.
const socketDepth = 2

// leadsToService reports whether a writable path is a socket or a folder with one. One that is missing or in /run is taken
// for that of a service which has yet to start.
func leadsToService(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Mode().Type() == os.ModeSocket || inAny(path, []string{"/run", "/var/run"}) || hasSocket(path, socketDepth)
}

func hasSocket(folder string, depth int) bool {
	entries, _ := os.ReadDir(folder)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Type() == os.ModeSocket || entry.IsDir() && depth > 1 && hasSocket(filepath.Join(folder, entry.Name()), depth-1)
	})
}

// inAny reports whether path is in one of the roots, by its name or through links.
func inAny(path string, roots []string) bool {
	resolved := confine.RealPath(path)
	return slices.ContainsFunc(roots, func(root string) bool {
		return root != "" && (confine.Within(filepath.Clean(path), filepath.Clean(root)) || confine.Within(resolved, confine.RealPath(root)))
	})
}
