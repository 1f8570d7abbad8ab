package fleet

import (
	"context"

	"github.com/cockroachdb/errors"
	"github.com/google/uuid"

	"landfall/events"
	"landfall/internal/config"
	"landfall/lanes/ledger"
)

// Config returns landfall.toml as it was when the fleet was opened, or why it could not be read. Most commands do without it.
func (f *Fleet) Config() (*config.File, error) { return f.config, f.configErr }

// Policy returns the policy in force: the log's or, before the first drive, the config file's.
func (f *Fleet) Policy() (events.Policy, error) {
	if p := f.Ledger.Policy(); p.Base != "" {
		return p, nil
	}
	if f.config == nil {
		return events.Policy{}, f.configErr
	}
	return f.config.Policy, nil
}

// LatestPolicy returns the policy that the next drive will have: the config file's or, if that is invalid, the log's.
// A person's own commits follow it, so that a setting which mends them takes effect at once.
func (f *Fleet) LatestPolicy() (events.Policy, error) {
	if f.config != nil {
		return f.config.Policy, nil
	}
	return f.Policy()
}

// PendingConfig returns how the config file differs from the policy in force, which it replaces when a drive next starts.
func (f *Fleet) PendingConfig() []string {
	inForce, err := f.Policy()
	if err != nil || f.config == nil {
		return nil
	}
	return config.Diff(inForce, f.config.Policy)
}

// Relocated returns p with the base and the board that the config file names, and reports whether those differ.
// While a daemon runs they never do, since it ignores changes to the file.
func (f *Fleet) Relocated(p events.Policy) (events.Policy, bool) {
	if f.config == nil || f.config.Base == p.Base && f.config.Board == p.Board || f.Driven() {
		return p, false
	}
	p.Base, p.Board, p.Remote, p.Forge = f.config.Base, f.config.Board, f.config.Remote, f.config.Forge
	return p, true
}

// CheckNotRelocated refuses a command that depends on the tip of the base while the config file names another base or board than p.
func (f *Fleet) CheckNotRelocated(p events.Policy) error {
	if _, moved := f.Relocated(p); moved {
		return errors.WithHint(errors.Newf("%s has moved the base or the board since the last drive", config.FileName), "run `landfall drive` first")
	}
	return nil
}

// CheckReleaseNotRelocated also refuses a changed release branch, since the next drive would void the release's approval.
func (f *Fleet) CheckReleaseNotRelocated(p events.Policy) error {
	if f.config != nil && f.config.Release.Branch != p.Release.Branch && !f.Driven() {
		return errors.WithHint(errors.New("release.branch has changed since the last drive"), "run `landfall drive` first")
	}
	return f.CheckNotRelocated(p)
}

// RecordPolicy appends the config file's policy if it is new, and returns how it differs from the last one.
func (f *Fleet) RecordPolicy(ctx context.Context) (changes []string, err error) {
	if f.config == nil {
		return nil, f.configErr
	}
	if _, err := f.Refs.ResolveBase(ctx, &f.config.Policy); err != nil {
		return nil, err
	}
	if err := f.checkSameRepository(ctx); err != nil {
		return nil, err
	}
	if err := f.BeginLog(ctx); err != nil {
		return nil, err
	}
	if last := f.Ledger.Policy(); last.Base != "" {
		changes = config.Diff(last, f.config.Policy)
		if len(changes) == 0 {
			return nil, nil
		}
	}
	return changes, f.Ledger.Append(ctx, events.New(events.Configured{Policy: f.config.Policy}))
}

// BeginLog appends the first event, if the log is empty.
func (f *Fleet) BeginLog(ctx context.Context) error {
	if f.Ledger.Head().Seq > 0 {
		return nil
	}
	err := ledger.IgnoreRefusal(f.Ledger.Append(ctx, events.New(events.Opened{Format: events.Format, Log: uuid.NewString()})))
	if err == nil {
		writeOpenedMarker(f.Repo)
	}
	return err
}
