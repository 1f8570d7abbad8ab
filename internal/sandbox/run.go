package sandbox

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/errors"

	"landfall/internal/proc/confine"
	"landfall/internal/proxy"
)

// An Access lists what one process needs in addition to what every process of its kind gets.
type Access struct {
	Kind Kind
	// Setup is set for gate.setup.
	Setup bool
	// Write and Read are the working copy and what Landfall's own hooks need. They must exist.
	Write, Read []string
	// Commands are the operator's command lines for an agent, and Named the paths of an agent program and of what its settings name.
	Commands, Named []string
	// Services are the URLs of an agent's model and of its login's renewal.
	Services []string
	// Temp is a folder that only this process uses. It becomes TMPDIR, holds the private home and, where it can, is also /tmp.
	Temp string
	// Programs, if set, is a folder that goes first on PATH.
	Programs string
	// Env holds NAME=value pairs, which win over all others.
	Env []string
}

// A Run is the sandbox of one process.
type Run struct {
	// Rules are nil when the mode is off.
	Rules *confine.Rules
	// Env is the whole environment.
	Env []string

	sandbox  *Sandbox
	access   Access
	mu       sync.Mutex
	refusals []proxy.Refusal
}

// Confines reports whether the mode is on.
func (s *Sandbox) Confines() bool { return !s.off }

// Env returns the whole environment of a process.
func (s *Sandbox) Env(a Access) []string {
	vars := maps.Clone(s.env)
	vars["TMPDIR"], vars["TMP"], vars["TEMP"] = a.Temp, a.Temp, a.Temp
	vars["TMPPREFIX"] = filepath.Join(a.Temp, "zsh") // for its here-documents
	if !s.inherited {
		private := filepath.Join(a.Temp, homeFolder)
		vars.redirectCaches(s.cache(a.Kind))
		vars["HOME"], vars["CARGO_HOME"], vars["GRADLE_USER_HOME"] = private, filepath.Join(private, ".cargo"), filepath.Join(private, ".gradle")
		vars.addListed(s.env, slices.DeleteFunc(slices.Clone(s.policy.Env), func(name string) bool { return name == "PATH" || name == "HOME" }))
		if s.listsUsersCache() {
			vars["XDG_CACHE_HOME"] = filepath.Join(private, ".cache")
		}
		for _, name := range s.policy.SetupEnv {
			// Yarn refuses to start if its settings name a variable that is not set.
			if value, set := s.user.env[name]; set && a.Setup {
				vars[name] = value
			} else if set {
				vars[name] = s.env[name]
			}
		}
		if s.off {
			vars["HOME"] = s.user.home
		} else {
			// Java takes its home and its temporary folder from neither variable.
			vars["JAVA_TOOL_OPTIONS"] = strings.TrimSpace(`"-Duser.home=` + private + `" "-Djava.io.tmpdir=` + a.Temp + `" ` + vars["JAVA_TOOL_OPTIONS"])
		}
	}
	if a.Programs != "" {
		vars["PATH"] = a.Programs + string(filepath.ListSeparator) + vars["PATH"]
	}
	maps.Copy(vars, parseVariables(a.Env))
	return vars.pairs()
}

// listsUsersCache reports whether the config opens a part of ~/.cache, which tools then have to find through the home.
func (s *Sandbox) listsUsersCache() bool {
	folder := filepath.Join(s.user.home, ".cache")
	return !s.off && !slices.Contains(s.policy.Env, "XDG_CACHE_HOME") &&
		slices.ContainsFunc(slices.Concat(s.read, s.write), func(path string) bool { return confine.Within(filepath.Dir(path), folder) })
}

// For prepares the sandbox of one process, and writes its private home.
func (s *Sandbox) For(a Access) (*Run, error) {
	r := &Run{Env: s.Env(a), sandbox: s, access: a}
	if s.inherited {
		return r, nil
	}
	cache := s.cache(a.Kind)
	// The cache may have been deleted. If it cannot be made again, the tool that needs it says so.
	_ = createCache(cache, s.cacheLinks)
	s.seedGoCache(a.Kind)
	listed, h := s.listedFor(a), home{}
	named := s.withInstallations(slices.Concat(s.addSettings(h, slices.Concat(listed, s.write)), s.namedFor(a)))
	s.addLinks(h, slices.Concat(s.write, listed, named))
	for _, link := range s.cacheLinks {
		h.addCache(link, cache)
	}
	s.addToolchains(h)
	for _, path := range s.setupRead {
		if name, ok := s.user.belowHome(path); ok {
			h.add(name, homeEntry{}) // The set-up's link would now be denied.
		}
	}
	if err := h.write(a.Temp); err != nil {
		return nil, errors.Wrap(err, "make the command's home")
	}
	if s.off {
		return r, nil
	}
	tools, besideTools := s.toolPaths()
	r.Rules = &confine.Rules{
		Write: slices.Concat(a.Write, s.write, []string{cache, a.Temp}),
		Read:  slices.Concat(a.Read, s.repository, listed, s.withoutHidden(a, slices.Concat(named, tools))),
		Hide:  slices.Concat(s.hide, besideTools, s.hiddenFrom(a)),
	}
	if s.namespaces {
		r.Rules.Tmp = a.Temp
	}
	if s.network != nil {
		r.Rules.Network = s.network.forCommand(a.Services, r.refuse)
	}
	return r, nil
}

// hiddenFrom returns what is for other commands only.
func (s *Sandbox) hiddenFrom(a Access) (paths []string) {
	if !a.Kind.isAgent() {
		paths = s.logins
	}
	if !a.Setup {
		paths = slices.Concat(paths, s.setupRead)
	}
	return paths
}

func (s *Sandbox) withoutHidden(a Access, paths []string) []string {
	hidden := s.hiddenFrom(a)
	return slices.DeleteFunc(paths, func(path string) bool { return withinAny(path, hidden) })
}

// listedFor returns the paths that the config's lists let a process read.
func (s *Sandbox) listedFor(a Access) []string {
	paths := slices.Clone(s.read)
	if a.Setup {
		paths = append(paths, s.setupRead...)
	}
	return s.withoutHidden(a, paths)
}

// namedFor returns the paths that the operator's commands and settings name for a process. A worker runs the project's commands too.
func (s *Sandbox) namedFor(a Access) []string {
	commands := slices.Concat(s.commands, a.Commands)
	if a.Setup || a.Kind.isAgent() {
		commands = append(commands, s.setup)
	}
	return slices.Concat(s.pathsNamedBy(commands...), a.Named)
}

// addToolchains links the toolchains at their usual places, for the scripts that look for them there. Those that are
// among the caches are found by their variables.
func (s *Sandbox) addToolchains(h home) {
	for root, path := range s.toolchains {
		if !strings.HasPrefix(root.name, ".cache/") {
			h.add(root.name, homeEntry{target: path})
		}
	}
}
