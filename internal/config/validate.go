package config

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/internal/bridge"
	"landfall/internal/proxy"
	"landfall/internal/sandbox"
	"landfall/internal/tagname"
)

const (
	// maxCount bounds every limit on concurrency and every number of tries.
	maxCount = 10_000
	// maxVoters bounds the agents that vote on a design.
	maxVoters = 25
	// maxReplicas is JetStream's own limit.
	maxReplicas = 5
)

func (r *report) validate(f *File) {
	r.branch("base", f.Base)
	if f.Remote != "" {
		r.remote(f.Remote)
	}
	r.positive("poll", f.Poll)
	r.board(f.Board)
	r.forge(&f.Policy)
	r.gate(f.Gate)
	r.counts(f)
	r.agents(&f.Policy)
	r.merge(f.Merge)
	for i, check := range f.Done {
		r.done(element("done", i), check)
	}
	r.release(f.Release, f.Base)
	r.sandbox(f.Sandbox)
	r.notifications(f.Notifications)
	r.nats(f.NATS)
}

func (r *report) board(b events.Board) {
	oneOf(r, "board.kind", b.Kind, events.BoardMarkdown, events.BoardBacklog, events.BoardGitHub)
	r.inside("board.path", b.Path)
}

func (r *report) gate(g events.TestGate) {
	if blank(g.Command) {
		r.add("gate.command", "is not set", `under [gate], set the command that runs your tests, as in command = "make test"`)
	}
	if g.Validate != "" && blank(g.Validate) {
		r.add("gate.validate", "is blank, so it would pass anything", "remove it to use gate.command")
	}
	oneOf(r, "gate.runner", g.Runner, events.Runners()...)
	switch {
	case g.Report == "" && g.Runner == events.RunnerJUnit:
		r.add("gate.runner", `is "junit", but gate.report is not set`, `name the files that the tests write, as in report = "reports/*.xml"`)
	case g.Report != "" && g.Runner != events.RunnerAuto && g.Runner != events.RunnerJUnit:
		r.add("gate.report", fmt.Sprintf("is never read, because gate.runner is %q", g.Runner), "remove one of the two")
	case g.Report != "":
		r.glob("gate.report", g.Report)
	}
	for i, folder := range g.Keep {
		r.inside(element("gate.keep", i), folder)
	}
	for i, file := range g.Copy {
		r.inside(element("gate.copy", i), file)
	}
	r.globs("gate.tests", g.Tests)
	r.globs("gate.untested", g.Untested)
	r.globs("gate.protected", g.Protected)
	for i, label := range g.OnlyLabels {
		if blank(label) {
			r.add(element("gate.only_labels", i), "is empty", "remove it")
		}
	}
	r.positive("gate.quick", g.Quick)
	r.positive("gate.timeout", g.Timeout)
}

func (r *report) counts(f *File) {
	r.between("gate.parallel", f.Gate.Parallel, 0, maxCount)
	r.between("gate.mutants", f.Gate.Mutants, 0, maxMutants)
	r.between("fleet.max_wave_size", f.Fleet.MaxWaveSize, 1, maxCount)
	r.between("fleet.max_train_size", f.Fleet.MaxTrainSize, 0, maxCount)
	r.between("fleet.attempts", f.Fleet.Attempts, 1, maxCount)
	r.between("fleet.turns", f.Fleet.Turns, 1, maxCount)
	r.between("fleet.min_free_mb", f.Fleet.MinFreeMB, 0, 1<<30)
	r.between("fleet.reviews", f.Fleet.Reviews, 1, maxCount)
	r.between("planner.max_cycles", f.Planner.MaxCycles, 1, maxCount)
	r.between("planner.quorum", f.Planner.Quorum, 1, len(f.Planner.Voters))
	r.between("resilience.max_consecutive_failures", f.Resilience.MaxConsecutiveFailures, 1, maxCount)
	r.budget("budget.per_story_tokens", f.Budget.PerStoryTokens)
	r.budget("budget.per_day_tokens", f.Budget.PerDayTokens)
}

func (r *report) budget(key string, tokens int64) {
	if tokens < 0 {
		r.add(key, "is negative", "write a number of tokens, or 0 for no limit")
	}
}

// agents stops at the first role that is wrong, because the later ones inherit its mistake.
func (r *report) agents(p *events.Policy) {
	if p.Worker.Bridge == "" {
		r.add("worker.bridge", "is not set", `under [worker], set bridge to one of `+quoted(bridge.Names()))
		return
	}
	if len(p.Planner.Voters) > maxVoters {
		r.add("planner.voters", fmt.Sprintf("has more than %d entries", maxVoters), "remove some")
	}
	if !r.agent("worker", p.Worker) || !r.agent("judge", p.Judge) || !r.agent("planner", p.Planner.Agent) {
		return
	}
	for i, voter := range p.Planner.Voters {
		r.agent(voterKey(i), voter)
	}
}

func (r *report) agent(role string, a events.Agent) (valid bool) {
	before := len(r.problems)
	switch {
	case !slices.Contains(bridge.Names(), a.Bridge):
		oneOf(r, role+".bridge", a.Bridge, bridge.Names()...)
	case a.Bridge == events.BridgeCommand && blank(a.Command):
		r.add(role+".command", "is not set", `bridge = "command" needs the command that starts your agent`)
	case a.Bridge != events.BridgeCommand && a.Command != "":
		r.add(role+".command", fmt.Sprintf("is not used by the %s bridge", a.Bridge), `remove it, or set bridge = "command"`)
	}
	if strings.HasPrefix(a.Model, "-") || strings.ContainsFunc(a.Model, unicode.IsControl) {
		r.add(role+".model", fmt.Sprintf("%q is not the name of a model", a.Model), "write the name alone, as the agent's program takes it")
	}
	r.positive(role+".timeout", a.Timeout)
	r.positive(role+".idle_timeout", a.IdleTimeout)
	return len(r.problems) == before
}

func (r *report) done(key string, check events.DoneCheck) {
	if set := slices.DeleteFunc([]string{check.Command, check.Changed, check.Absent}, blank); len(set) != 1 {
		r.add(key, "must set exactly one of command, changed and absent", "give each check a [[done]] of its own")
		return
	}
	if check.Changed != "" {
		r.glob(key+".changed", check.Changed)
	}
	if _, err := regexp.Compile(check.Absent); err != nil {
		r.add(key+".absent", "is not a regular expression: "+err.Error(), `use RE2 syntax, in single quotes, as in 'TODO\('`)
	}
}

func (r *report) release(release events.Release, base string) {
	r.branch("release.branch", release.Branch)
	if release.Branch == base && r.lines.has("release.branch") {
		r.add("release.branch", "is the base branch", "name the branch that approved heads are promoted to")
	}
	if _, err := tagname.Parse(release.Tag); release.Tag != "" && err != nil {
		r.add("release.tag", err.Error(), errors.FlattenHints(err))
	}
	r.positive("release.timeout", release.Timeout)
}

func (r *report) sandbox(s events.Sandbox) {
	oneOf(r, "sandbox.mode", s.Mode, events.SandboxOn, events.SandboxOff)
	oneOf(r, "sandbox.network", s.Network, events.NetworkClosed, events.NetworkOpen)
	r.absolutePaths("sandbox.readable", s.Readable)
	r.absolutePaths("sandbox.setup_readable", s.SetupReadable)
	r.absolutePaths("sandbox.writable", s.Writable)
	for i, host := range s.Hosts {
		if _, err := proxy.ParseHost(host); err != nil {
			r.add(element("sandbox.hosts", i), err.Error(), errors.FlattenHints(err))
		}
	}
	for i, port := range s.Ports {
		if _, err := proxy.ParsePort(string(port)); err != nil {
			r.add(element("sandbox.ports", i), err.Error(), errors.FlattenHints(err))
		}
	}
	if len(s.Ports) > sandbox.MaxPorts {
		r.add("sandbox.ports", fmt.Sprintf("has more than %d ports", sandbox.MaxPorts), `list fewer, or set sandbox.network = "open"`)
	}
	r.variableNames("sandbox.env", s.Env)
	r.variableNames("sandbox.setup_env", s.SetupEnv)
}

func (r *report) variableNames(key string, names []string) {
	for i, name := range names {
		if !isVariable(name) {
			r.add(element(key, i), "is not the name of a variable", `write the name alone, as in "DATABASE_URL", and export its value`)
		}
	}
}

func (r *report) absolutePaths(key string, paths []string) {
	for i, path := range paths {
		if !filepath.IsAbs(path) && !strings.HasPrefix(path+"/", "~/") {
			r.add(element(key, i), fmt.Sprintf("%q is not an absolute path", path), "start it with / or ~/")
		}
	}
}

func (r *report) notifications(n Notifications) {
	var types []events.Type
	for _, data := range events.Catalog() {
		types = append(types, data.Type())
	}
	for i, name := range n.Events {
		if !slices.Contains(types, name) {
			near, _ := nearest(string(name), types)
			r.add(element("notifications.events", i), fmt.Sprintf("%q is not a type of event", name), fmt.Sprintf("the nearest type is %q", near))
		}
	}
	r.address("notifications.webhook", n.Webhook, "https", "http")
	r.address("notifications.slack", n.Slack, "https", "http")
	if encoded, prefixed := strings.CutPrefix(n.WebhookSecret, "whsec_"); prefixed {
		if key, err := base64.StdEncoding.DecodeString(encoded); err != nil || len(key) == 0 {
			r.add("notifications.webhook_secret", "starts with whsec_, but the rest is not base64", "copy the whole secret again")
		}
	}
	if n.WebhookSecret != "" && !r.lines.has("notifications.webhook") {
		r.add("notifications.webhook_secret", "has no webhook to sign for", "set notifications.webhook, or remove it")
	}
}

func (r *report) nats(n NATS) {
	for server := range strings.SplitSeq(n.URL, ",") {
		r.address("nats.url", strings.TrimSpace(server), "nats", "tls", "ws", "wss")
	}
	if strings.ContainsFunc(n.Project, func(c rune) bool { return !isWord(c) && c != '-' }) {
		r.add("nats.project", fmt.Sprintf("%q cannot be part of a subject", n.Project), "use only letters, digits, - and _")
	}
	if n.Listen != "" {
		_, port, _ := net.SplitHostPort(n.Listen)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			r.add("nats.listen", fmt.Sprintf("%q is not a host and a port", n.Listen), `write it as in "127.0.0.1:4222"`)
		} else if n.URL != "" {
			r.add("nats.listen", "is for the embedded server, which nats.url turns off", "remove one of the two")
		}
	}
	if (n.Cert == "") != (n.Key == "") {
		r.add("nats.cert", "and nats.key go together", "set both, or neither")
	}
	if time.Duration(n.AckWait) < time.Second {
		r.add("nats.ack_wait", "is shorter than a second", `write a length of time such as "30s", or remove it for the default`)
	}
	if r.lines.has("nats.replicas") {
		r.between("nats.replicas", n.Replicas, 1, maxReplicas)
	}
	if n.Replicas > 1 && !r.lines.has("nats.url") {
		r.add("nats.replicas", "needs a cluster, and the embedded server is a single one", "set nats.url, or remove it")
	}
}

// address checks an optional URL without quoting it, as it is a secret.
func (r *report) address(key, address string, schemes ...string) {
	if address == "" {
		return
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || !slices.Contains(schemes, u.Scheme) {
		r.add(key, "is not an address", fmt.Sprintf(`start it with %s://, or write "$NAME" to take it from the environment`, schemes[0]))
	}
}

func (r *report) between(key string, n, least, most int) {
	if n < least || n > most {
		r.add(key, fmt.Sprintf("is %d, which is out of range", n), fmt.Sprintf("write a number from %d to %d", least, most))
	}
}

func (r *report) positive(key string, d events.Duration) {
	if d <= 0 {
		r.add(key, "must be longer than zero", `write a length of time such as "30m", or remove it for the default`)
	}
}

func oneOf[S ~string](r *report, key string, value S, known ...S) {
	if !slices.Contains(known, value) {
		r.add(key, fmt.Sprintf("cannot be %q", value), "write one of "+quoted(known))
	}
}

func quoted[S ~string](words []S) string {
	var all []string
	for _, word := range words {
		all = append(all, strconv.Quote(string(word)))
	}
	return strings.Join(all, ", ")
}

// remote checks the name of the remote. Its message does not quote the value, which may be an address with a password in it.
func (r *report) remote(name string) {
	if !isBranch(name) {
		r.add("remote", "is not the name of a remote", "write a name that `git remote` lists, such as \"origin\", not an address")
	}
}

func (r *report) branch(key, name string) {
	if !isBranch(name) {
		r.add(key, fmt.Sprintf("%q is not the name of a branch", name), "write the name as `git branch` lists it")
	}
}

// isBranch follows git-check-ref-format(1) with --branch.
func isBranch(name string) bool {
	bad := name == "HEAD" || name == "@" || strings.HasPrefix(name, "-") || strings.HasPrefix(name, "refs/") ||
		strings.HasSuffix(name, ".") || strings.Contains(name, "..") || strings.Contains(name, "@{") ||
		strings.ContainsAny(name, ` ~^:?*[\`) || strings.ContainsFunc(name, unicode.IsControl)
	for part := range strings.SplitSeq(name, "/") {
		bad = bad || part == "" || strings.HasPrefix(part, ".") || strings.HasSuffix(part, ".lock")
	}
	return !bad
}

// inside checks that a path names something below the repository's root, and outside its git folder.
func (r *report) inside(key, name string) {
	clean := path.Clean(name)
	top, _, _ := strings.Cut(clean, "/")
	if !filepath.IsLocal(name) || clean == "." || top == "~" || strings.EqualFold(top, ".git") ||
		strings.Contains(name, `\`) || strings.ContainsFunc(name, unicode.IsControl) {
		r.add(key, fmt.Sprintf("%q is not a path inside the repository", name), "write a path below the repository's root, relative to it, with / between folders")
	}
}

func (r *report) globs(key string, globs []string) {
	for i, glob := range globs {
		r.glob(element(key, i), glob)
	}
}

func (r *report) glob(key, glob string) {
	switch {
	case !doublestar.ValidatePattern(glob):
		r.add(key, fmt.Sprintf("%q is not a glob", glob), "close each [ and {")
	case strings.HasPrefix(glob, "!"):
		r.add(key, fmt.Sprintf("%q is a negation, which globs do not have", glob), "list only what should match")
	case !filepath.IsLocal(glob):
		r.add(key, fmt.Sprintf("%q matches nothing in the repository", glob), `write it relative to the repository's root, as in "src/**"`)
	}
}

// cleanGlob reads "./a" as "a" and "a/" as all that is below a. As written, they would match no file.
func cleanGlob(glob string) string {
	if glob != "/" && strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	return strings.TrimPrefix(glob, "./")
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func isWord(c rune) bool {
	return c == '_' || c <= unicode.MaxASCII && (unicode.IsLetter(c) || unicode.IsDigit(c))
}

func isVariable(name string) bool {
	return name != "" && !unicode.IsDigit(rune(name[0])) && !strings.ContainsFunc(name, func(c rune) bool { return !isWord(c) })
}
