package lanes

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

// StaleBase returns how the base is behind its upstream, or nil if it is not, has none, or lives on a remote.
// It is only advice, so what git cannot tell counts as not behind.
func (f *Fleet) StaleBase(ctx context.Context, p *events.Policy) *StaleBase {
	return f.compareUpstream(ctx, p.Base, f.upstreamOf(ctx, p))
}

func (f *Fleet) upstreamOf(ctx context.Context, p *events.Policy) gitexec.Ref {
	if p.Remote != "" {
		return ""
	}
	upstream, _ := f.Repo.Upstream(ctx, p.Base)
	return upstream
}

func (f *Fleet) compareUpstream(ctx context.Context, base string, upstream gitexec.Ref) *StaleBase {
	if upstream == "" {
		return nil
	}
	ours, oursErr := f.Repo.Resolve(ctx, string(gitexec.Branch(base)))
	theirs, theirsErr := f.Repo.Resolve(ctx, string(upstream))
	if oursErr != nil || theirsErr != nil || ours == theirs {
		return nil
	}
	ahead, behind, err := f.Repo.Divergence(ctx, ours, theirs)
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
	if current, _ := f.Repo.CurrentBranch(ctx); current != base {
		stale.Command = "git switch " + wording.ShellQuote(base) + " && " + stale.Command
	}
	return stale
}

// An upstreamWatch is what a drive last saw of the base's upstream.
type upstreamWatch struct {
	begun bool
	ref   gitexec.Ref
	tip   events.SHA
}

// watchUpstream tells the operator of a stale base: at the start, and whenever the upstream
// has moved. While that stands still it starts no process.
func (r *reconciler) watchUpstream(ctx context.Context) {
	w := &r.upstream
	if !w.begun {
		w.begun, w.ref = true, r.upstreamOf(ctx, &r.policy)
	}
	if w.ref == "" {
		return
	}
	if tip, _ := r.Repo.Resolve(ctx, string(w.ref)); tip != w.tip {
		w.tip = tip
		if stale := r.compareUpstream(ctx, r.policy.Base, w.ref); stale != nil {
			r.reporter.note(stale.String())
		}
	}
}
