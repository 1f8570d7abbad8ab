package fleet

import (
	"context"
	"os"
	"path/filepath"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/events/log"
	"landfall/gitexec"
	"landfall/lanes/atomicfile"
	"landfall/lanes/trailer"
	"landfall/projections/wording"
)

// A RestoreIntent is the file that a restore writes before it begins. While the file exists the log
// does not open, so a restore that is interrupted cannot fail to record which events were lost.
type RestoreIntent struct {
	// Lost is the furthest head that the log is known to have had. It is zero if nothing is known.
	Lost events.Head
	// Backup is the file being restored.
	Backup string
}

// RestoreIntentPath returns where the RestoreIntent is kept.
func RestoreIntentPath(repo *gitexec.Repo) string { return filepath.Join(Dir(repo), "restore.json") }

// openedMarkerPath is a file, outside Landfall's folder, whose presence says that this clone has had a log.
func openedMarkerPath(repo *gitexec.Repo) string { return Dir(repo) + ".opened" }

// writeOpenedMarker ignores a failure. The loss of the whole folder would then go unnoticed, which is no reason to stop.
func writeOpenedMarker(repo *gitexec.Repo) { _ = os.WriteFile(openedMarkerPath(repo), nil, 0o600) }

// CheckComplete detects what the log's hash chain cannot: that a restore is unfinished, or that the whole store has been deleted.
func (f *Fleet) CheckComplete(head events.Head) error {
	if intent, unfinished := atomicfile.ReadJSON[RestoreIntent](RestoreIntentPath(f.Repo)); unfinished {
		return errors.WithHintf(errors.New("a restore has not been finished"), "run `landfall restore %s`", wording.ShellQuote(intent.Backup))
	}
	_, err := os.Stat(openedMarkerPath(f.Repo))
	switch marked := err == nil; {
	case marked && head.Seq == 0:
		return &log.DamageError{Reason: "it is empty, but this repository has had one"}
	case !marked && head.Seq > 0:
		writeOpenedMarker(f.Repo)
	}
	return nil
}

// CheckAgainstBase detects a log that was edited or has lost its last events: the
// trailer of the last landing on the base names a head that must still be in the log.
func (f *Fleet) CheckAgainstBase(ctx context.Context, p *events.Policy) error {
	id, neverObserved := trailer.ShortID(f.Ledger.LogID()), f.Ledger.BaseCommit() == ""
	tip, err := f.Refs.ResolveBase(ctx, p)
	if neverObserved || err != nil {
		return err
	}
	landings, err := f.Repo.Log(ctx, gitexec.LogOptions{To: tip, FirstParent: true, Grep: trailer.KeyLogHead + ": " + id, Limit: 1})
	if len(landings) == 0 || err != nil {
		return err
	}
	if named := trailer.LogHeadOf(landings[0]); named.Log == id {
		return errors.Wrapf(f.Log.VerifyHead(ctx, named.Head), "commit %s was landed from this log", landings[0].SHA.Short())
	}
	return nil
}
