package lanes

import (
	"context"
	"os"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/lanes/trailer"
	"landfall/lanes/wholefile"
	"landfall/projections"
	"landfall/projections/wording"
)

// markPath is a file, outside Landfall's folder, that says that this clone has had a log.
func markPath(repo *gitexec.Repo) string { return Dir(repo) + ".opened" }

// mark may fail: one more kind of loss would then go unnoticed, which is no reason to stop.
func (f *Fleet) mark() { _ = os.WriteFile(markPath(f.Repo), nil, 0o600) }

// checkWhole finds out what the log cannot tell by itself: that it is half restored, or was lost with its witness.
func (f *Fleet) checkWhole(head events.Head) error {
	if m, unfinished := wholefile.ReadJSON[mending](mendingPath(f.Repo)); unfinished {
		return errors.WithHintf(errors.New("a restore has not been finished"), "run `landfall restore %s`", wording.ShellQuote(m.Backup))
	}
	_, err := os.Stat(markPath(f.Repo))
	switch marked := err == nil; {
	case marked && head.Seq == 0:
		return &log.DamageError{Reason: "it is empty, but this repository has had one"}
	case !marked && head.Seq > 0:
		f.mark()
	}
	return nil
}

// checkSeal finds out a log that was edited or lost its tail: the last
// landing on the base names a head that must still be in it.
func (f *Fleet) checkSeal(ctx context.Context, p *events.Policy) error {
	var id string
	var fresh bool
	f.View(func(s *projections.State) { id, fresh = s.Log, s.Base.Commit == "" })
	tip, err := f.resolveBase(ctx, p)
	if fresh || err != nil {
		return err
	}
	landings, err := f.Repo.Log(ctx, gitexec.LogOptions{To: tip, FirstParent: true, Grep: trailer.KeySeal + ": " + id, Limit: 1})
	if len(landings) == 0 || err != nil {
		return err
	}
	if seal := trailer.SealOf(landings[0]); seal.Log == id {
		return errors.Wrapf(f.Log.VerifyHead(ctx, seal.Head), "commit %s was landed from this log", landings[0].SHA.Short())
	}
	return nil
}
