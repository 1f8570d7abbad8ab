package sandbox

import (
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"landfall/internal/proc"
	"landfall/internal/proc/confine"
)

const askTimeout = 30 * time.Second

// A packageTool is a package manager, and how to learn its registries.
type packageTool struct {
	// programs are the tool's names. It counts if any is on the operator's PATH.
	programs string
	// ask is the command line that prints its registries. $tool is the program.
	ask string
	// public are the hosts of a tool that cannot be asked for its default, with their download hosts. They do not count
	// if the operator's settings or the answer match replaced.
	public, replaced string
}

var packageTools = []packageTool{
	{programs: "go", ask: "$tool env GOPROXY GOSUMDB"},
	{programs: "npm", ask: "$tool config get registry; $tool config list"},
	{programs: "pnpm", ask: "$tool config get registry"},
	{programs: "yarn", ask: "$tool config get npmRegistryServer; $tool config get registry"},
	{programs: "pip3 pip", ask: "$tool config list", public: pythonHosts, replaced: `(?im)(^|[. ]|PIP_)index.url`},
	{programs: "uv poetry", public: pythonHosts, replaced: `(?im)(^|UV_)index.url|UV_DEFAULT_INDEX|^default = true`},
	{programs: "cargo", public: "index.crates.io static.crates.io", replaced: `replace-with`},
	{programs: "conda", ask: "$tool config --show channel_alias default_channels"},
	{programs: "gem", ask: "$tool sources", public: "index.rubygems.org"},
	{programs: "java", public: "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org", replaced: `<mirrorOf>(external:)?\*<`},
	{programs: "dotnet", public: "api.nuget.org"},
}

const pythonHosts = "pypi.org files.pythonhosted.org"

var (
	// registryLine matches a setting that names registries, or a line that continues one.
	registryLine = lazyRegexp(`(?i)registry|index|goproxy|mirror|find.links|channel|(^|[\s<{,])url\b|^\W*https?://`)
	webURL       = lazyRegexp(`https?://[^\s"'<>,|\\]+`)
	// bareHost matches a line that is a host, as in GOSUMDB.
	bareHost = lazyRegexp(`^[a-z0-9-]+(?:\.[a-z0-9-]+)+(?:\+|$)`)
)

// registriesIn returns the registries that settings name.
func registriesIn(text string) (hosts []confine.Address) {
	for line := range strings.Lines(text) {
		var links []string
		if host := bareHost().FindString(strings.TrimSpace(line)); host != "" {
			links = []string{"https://" + strings.TrimSuffix(host, "+")}
		}
		if len(links) > 0 || registryLine().MatchString(webURL().ReplaceAllString(line, "http://")) {
			links = append(links, webURL().FindAllString(line, -1)...)
		}
		hosts = append(hosts, addressesOf(links)...)
	}
	return hosts
}

// registrySettings returns the operator's variables and settings files as one text. Nothing of a working copy is in it.
func (s *Sandbox) registrySettings() string {
	var text strings.Builder
	for _, pair := range s.env.pairs() {
		if strings.Contains(pair, "://") {
			text.WriteString(pair + "\n")
		}
	}
	for _, file := range settingsFiles {
		if content, err := os.ReadFile(s.user.path(file.variable, file.name)); err == nil && file.tools != "git" && file.tools != "mise" {
			text.WriteString(file.copyFor(string(content), true, false) + "\n")
		}
	}
	return text.String()
}

// registries are the operator's package registries.
type registries struct {
	// named are those that variables and settings files name.
	named []confine.Address
	// The tools are asked only when a command wants some other host, since that can take a second. done is closed once they have answered.
	ask      func()
	done     chan struct{}
	reported []confine.Address
}

func (s *Sandbox) findRegistries() *registries {
	settings := s.registrySettings()
	r := &registries{named: registriesIn(settings), done: make(chan struct{})}
	r.ask = sync.OnceFunc(func() {
		answers := make([][]confine.Address, len(packageTools))
		var asking sync.WaitGroup
		for i, tool := range packageTools {
			asking.Go(func() { answers[i] = s.registriesOf(tool, settings) })
		}
		go func() {
			asking.Wait()
			r.reported = slices.Concat(answers...)
			close(r.done)
		}()
	})
	return r
}

func (r *registries) include(ctx context.Context, to confine.Address) bool {
	if slices.Contains(r.named, to) {
		return true
	}
	r.ask()
	select {
	case <-r.done:
		return slices.Contains(r.reported, to)
	case <-ctx.Done():
		return false
	}
}

func (s *Sandbox) registriesOf(tool packageTool, settings string) []confine.Address {
	path := s.findProgram(strings.Fields(tool.programs)...)
	if path == "" {
		return nil
	}
	answer := s.ask(path, tool.ask)
	public := strings.ReplaceAll(tool.public, " ", "\n")
	// Settings may also replace the public registry with itself.
	if first, _, _ := strings.Cut(public, "\n"); tool.replaced != "" && lazyRegexp(tool.replaced)().MatchString(settings+answer) && !strings.Contains(settings+answer, "//"+first) {
		public = ""
	}
	return registriesIn(answer + "\n" + public)
}

// ask runs a command line with one of the operator's tools, and returns what it printed. It runs outside every project,
// so that only the operator's own settings count.
func (s *Sandbox) ask(tool, command string) string {
	if command == "" {
		return ""
	}
	env := maps.Clone(s.user.env)
	env.dropPathsIn(s.checkouts, s.stateDir)
	// None of them is to download anything for this.
	env["tool"], env["GOTOOLCHAIN"], env["COREPACK_ENABLE_NETWORK"], env["npm_config_update_notifier"] = tool, "local", "0", "false"
	answer := proc.NewCapture(1<<20, nil, nil)
	// A tool that fails names no registry, and the refusal then says what to add.
	_, _ = s.runner.Run(context.Background(), proc.Spec{
		Args: proc.Shell(strings.ReplaceAll(command, "$tool", `"$tool"`)), Dir: "/", Env: env.pairs(), Stdout: answer, Timeout: askTimeout,
	})
	return string(answer.Bytes())
}

// findProgram returns the path of the first of some programs that is on the operator's PATH, or "".
func (s *Sandbox) findProgram(names ...string) string {
	folders := slices.DeleteFunc(pathsInValue(s.env["PATH"]), func(folder string) bool { return withinAny(folder, s.closed) })
	for _, name := range names {
		if path, found := proc.FindProgram(name, folders); found {
			return path
		}
	}
	return ""
}
