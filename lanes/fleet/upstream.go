package fleet

import (
	"context"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/gitexec"
	"landfall/projections/wording"
)

// A StaleBase is a local base that lacks commits of its upstream, as of the operator's last fetch.
type StaleBase struct {
	Upstream string `json:"upstream"`
	Ahead    int    `json:"ahead"`
	Behind   int    `json:"behind"`
	Message  string `json:"message"`
	Command  string `json:"command"`
}

// Fix says what to do about it.
func (s StaleBase) Fix() string {
	return "run `" + s.Command + "`, which keeps the landings; `git pull --rebase` would drop them"
}

func (s StaleBase) String() string { return s.Message + ": " + s.Fix() }

// UpstreamOf returns the upstream of a local base, or "" if it has none or the base lives on a remote.
func UpstreamOf(ctx context.Context, repo *gitexec.Repo, p *events.Policy) gitexec.Ref {
	if p.Remote != "" {
		return ""
	}
	upstream, _ := repo.Upstream(ctx, p.Base)
	return upstream
}

// FindStaleBase returns how the base is behind its upstream, or nil if it is not. This is only advice, so an error counts as not behind.
func FindStaleBase(ctx context.Context, repo *gitexec.Repo, p *events.Policy) *StaleBase {
	base, upstream := p.Base, UpstreamOf(ctx, repo, p)
	if upstream == "" {
		return nil
	}
	ours, oursErr := repo.Resolve(ctx, string(gitexec.Branch(base)))
	theirs, theirsErr := repo.Resolve(ctx, string(upstream))
	if oursErr != nil || theirsErr != nil || ours == theirs {
		return nil
	}
	ahead, behind, err := repo.Divergence(ctx, ours, theirs)
	if err != nil || behind == 0 {
		return nil
	}
	name := strings.TrimPrefix(strings.TrimPrefix(string(upstream), "refs/remotes/"), string(gitexec.Branch("")))
	stale := &StaleBase{Upstream: name, Ahead: ahead, Behind: behind, Command: "git pull --no-rebase"}
	stale.Message = fmt.Sprintf("%s is %s behind %s", base, wording.Count(behind, "commit"), name)
	if ahead > 0 {
		stale.Message = fmt.Sprintf("%s has diverged from %s, and is %d ahead and %d behind", base, name, ahead, behind)
	}
	stale.Message += ", so stories are built and gated without that work"
	if current, _ := repo.CurrentBranch(ctx); current != base {
		stale.Command = "git switch " + wording.ShellQuote(base) + " && " + stale.Command
	}
	return stale
}
