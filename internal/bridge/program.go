package bridge

import (
	"fmt"
	"slices"

	"landfall/events"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

// programs lists the agent programs, in the order in which `landfall init` looks for them.
// To add one, describe it in a file of its own, as claude.go does, and list it here.
func programs() []program {
	return []program{
		claude(),
		codex(),
		gemini(),
		openCode(),
	}
}

// A program is everything that Landfall knows about one agent program.
type program struct {
	// name is the value of `bridge` in landfall.toml, and the name of the executable.
	name events.Bridge
	// npm is the package that installs it.
	npm string
	// protected are globs of the files in a repository that instruct or configure it.
	protected []string
	// private is where the operator's own installation keeps its login and settings.
	private sandbox.AgentLogins

	// inherit matches the operator's variables that tell it how to reach its models.
	inherit []string
	// settings returns those of the operator's settings that are copied into a private home.
	settings func(user environ) (document, error)
	// launch writes the program's files into the private home, and returns how to start a turn.
	launch func(*session) (invocation, error)
	// reader returns the parser of its output.
	reader func(*recorder) reader
	// journal matches the files in the private home in which it logs its usage during a turn.
	// It is empty if the event stream reports that.
	journal string

	// login returns the path of the operator's login file, and the path of its copy in a private home.
	login func(user environ) (original, copied string)
	// renewed are the keys of the login file that change when the program renews its login.
	renewed renewalKeys
	// status are the arguments with which it exits 0 if it is logged in. If it has no such command,
	// a login file that holds a token counts as a login.
	status []string
	// keys matches the variables that make a login unnecessary.
	keys []string
	// howToLogIn is the hint for a missing login.
	howToLogIn string
}

// renewalKeys are keys of a login file.
type renewalKeys struct {
	// tokens hold secrets, expiries the Unix time in milliseconds at which the access token expires, and times any other time.
	tokens, expiries, times []string
}

// An invocation says how to start a program.
type invocation struct {
	args, env []string
	prompt    string
	// keyed says that the settings name a provider or a key, so that no login is needed.
	keyed bool
	// services are the addresses, as URLs, of the model's service and of the login's renewal.
	services []string
	// reads are the operator's files and folders that the settings name, and that the program must be able to read.
	reads []string
	// helpers are the command lines in the settings that it may run.
	helpers []string
}

// A reader parses one program's output into a record.
type reader interface {
	// event reads a line of its standard output.
	event(line []byte)
	// entry reads a line of its journal.
	entry(line []byte)
	// end is called once the process has exited.
	end(ran proc.Result)
}

// collect concatenates one list of each program.
func collect[T any](list func(program) []T) (all []T) {
	for _, p := range programs() {
		all = append(all, list(p)...)
	}
	return all
}

// Programs returns the names of the agent programs, which are also those of their executables,
// in the order in which `landfall init` looks for them.
func Programs() []events.Bridge {
	return collect(func(p program) []events.Bridge { return []events.Bridge{p.name} })
}

// Names returns every value that `bridge` may have in landfall.toml: the programs, then the command bridge.
func Names() []events.Bridge { return append(Programs(), events.BridgeCommand) }

// ProtectedGlobs returns globs of the files in a repository that instruct or configure one of the programs.
func ProtectedGlobs() []string { return collect(func(p program) []string { return p.protected }) }

// Logins returns where the programs keep their logins and settings, for the sandbox to hide from gates.
func Logins() sandbox.AgentLogins {
	return sandbox.AgentLogins{
		Home:      collect(func(p program) []string { return p.private.Home }),
		Config:    collect(func(p program) []string { return p.private.Config }),
		Data:      collect(func(p program) []string { return p.private.Data }),
		Variables: collect(func(p program) []string { return p.private.Variables }),
	}
}

// CheckInstalled returns a fault if the agent's program is not on the PATH of env. It starts no process.
func CheckInstalled(agent events.Agent, env []string) *events.Fault {
	if agent.Bridge == events.BridgeCommand {
		return checkCommandInstalled(agent.Command, env)
	}
	_, _, missing := locate(agent.Bridge, env)
	return missing
}

func programNamed(name events.Bridge) (program, bool) {
	all := programs()
	if i := slices.IndexFunc(all, func(p program) bool { return p.name == name }); i >= 0 {
		return all[i], true
	}
	return program{}, false
}

// locate returns a program and the path of its executable.
func locate(bridge events.Bridge, user environ) (program, string, *events.Fault) {
	p, ok := programNamed(bridge)
	if !ok {
		return p, "", fault(events.FaultMissingBinary, fmt.Sprintf("there is no bridge named %q", bridge))
	}
	binary, ok := user.find(string(bridge))
	if !ok {
		return p, "", fault(events.FaultMissingBinary, fmt.Sprintf("%s is not on PATH; install it with `npm install -g %s`", bridge, p.npm))
	}
	return p, binary, nil
}
