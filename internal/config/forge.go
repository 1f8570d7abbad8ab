package config

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"landfall/events"
)

const (
	// LandingBranch is the base that init chooses beside a protected branch.
	LandingBranch = "landfall/next"
	// DefaultRemote is where a repository is taken to be shared if no remote is named.
	DefaultRemote = "origin"
	// maxLabel is GitHub's limit on a label, in characters.
	maxLabel = 50

	defaultChecksTimeout = 30 * time.Minute
)

func (f *File) deriveForge(written lines) {
	if f.Board.OnForge() {
		f.Board.DraftLabel = cmp.Or(f.Board.DraftLabel, "landfall:draft")
		f.Board.ReadyLabel = cmp.Or(f.Board.ReadyLabel, "landfall:ready")
	}
	if f.Forge.PullRequests && !written.has("forge.checks_timeout") {
		f.Forge.ChecksTimeout = events.Duration(defaultChecksTimeout)
	}
	if f.Forge.PullRequests && !written.has("merge.require_human_approval") {
		f.Merge.RequireHumanApproval = true
	}
}

func (r *report) forge(p *events.Policy) {
	for _, use := range []struct {
		key string
		on  bool
	}{{"board.kind", p.Board.OnForge()}, {"forge.pull_requests", p.Forge.PullRequests}, {"forge.trunk", p.Forge.Trunk != ""}} {
		if use.on && p.Remote == "" {
			r.add(use.key, "needs a remote", `write remote = "origin" above the first heading`)
		}
	}
	r.forgeAddress(p.Forge)
	r.label("board.draft_label", p.Board.DraftLabel, p.Board)
	r.label("board.ready_label", p.Board.ReadyLabel, p.Board)
	if p.Board.OnForge() && strings.EqualFold(p.Board.DraftLabel, p.Board.ReadyLabel) {
		r.add("board.ready_label", "is the draft label too", "give each state a label of its own")
	}
	if trunk := p.Forge.Trunk; trunk == p.Base {
		r.add("forge.trunk", "is the base branch", fmt.Sprintf("set base to a branch of Landfall's own, such as %q", LandingBranch))
	} else if trunk != "" {
		r.branch("forge.trunk", trunk)
	}
	r.pullRequests(p)
	for key, names := range map[string][]string{"sandbox.env": p.Sandbox.Env, "sandbox.setup_env": p.Sandbox.SetupEnv} {
		for i, name := range names {
			if p.UsesForge() && isForgeToken(name) {
				r.add(element(key, i), "would let agents answer and approve in your name", "give the tests a token of their own, under another name")
			}
		}
	}
}

// isForgeToken reports whether Landfall reads its forge token from this variable, directly or through gh.
func isForgeToken(name string) bool {
	return slices.Contains([]string{"GITHUB_TOKEN", "GH_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_ENTERPRISE_TOKEN"}, name)
}

func (r *report) forgeAddress(f events.Forge) {
	r.address("forge.url", f.URL, "https", "http")
	if u, err := url.Parse(f.URL); err == nil && u.User != nil {
		r.add("forge.url", "holds a user or a password", "remove that, and export GITHUB_TOKEN")
	}
	if owner, name, _ := strings.Cut(f.Repo, "/"); f.Repo != "" && (!isLogin(owner) || !isLogin(name)) {
		r.add("forge.repo", fmt.Sprintf("%q is not a repository", f.Repo), `write it as "owner/name"`)
	}
}

func (r *report) label(key, label string, b events.Board) {
	switch {
	case label == "":
	case !b.OnForge():
		r.add(key, "is for a board of issues", `remove it, or set kind = "github"`)
	case label != strings.TrimSpace(label) || len([]rune(label)) > maxLabel || strings.Contains(label, ",") || strings.ContainsFunc(label, unicode.IsControl):
		r.add(key, fmt.Sprintf("%q cannot be a label", label), fmt.Sprintf("write up to %d characters, with no comma", maxLabel))
	}
}

func (r *report) pullRequests(p *events.Policy) {
	for i, login := range p.Forge.Approvers {
		if !isLogin(login) {
			r.add(element("forge.approvers", i), fmt.Sprintf("%q is not one person's login", login), "write each login without its @; a team cannot be named")
		}
	}
	if !p.Forge.PullRequests {
		return
	}
	r.positive("forge.checks_timeout", p.Forge.ChecksTimeout)
	switch {
	case len(p.Forge.Approvers) == 0:
		r.add("forge.pull_requests", "has nobody to approve", `list their logins in forge.approvers, as in ["octocat"]`)
	case !p.Merge.RequireHumanApproval:
		r.add("merge.require_human_approval", "is off, but every pull request needs an approval", "remove it, or turn forge.pull_requests off")
	}
}

// isLogin reports whether name is a valid name for an account or a repository.
func isLogin(name string) bool {
	return strings.Trim(name, ".") != "" && !strings.ContainsFunc(name, func(c rune) bool { return !isWord(c) && c != '-' && c != '.' })
}

func (d Detected) renderForge(out *strings.Builder) {
	if d.Remote == "" {
		return
	}
	fmt.Fprintf(out, "# That branch lives on this remote.\nremote = %s\n\n[forge]\n", quote(d.Remote))
	if d.Forge.Trunk != "" {
		fmt.Fprintf(out, "# The protected branch. Landfall follows it, and keeps one pull request to it.\ntrunk = %s\n", quote(d.Forge.Trunk))
	}
	if d.Forge.URL != "" {
		fmt.Fprintf(out, "url = %s\n", quote(d.Forge.URL))
	}
}
