package machine

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/proc"
)

// maxLeaks bounds the places that one receipt names.
const maxLeaks = 20

// RedactSecrets rewrites the commits between base and head with their secrets masked, and says where those were.
// It is called before any ref or event names the commits, so the work can reach the remote and the next turn, and the secrets cannot.
func (m *Machine) RedactSecrets(ctx context.Context, base, head events.SHA) (_ events.SHA, leaks []string, err error) {
	m.secrets.addLogins(m.Agents.Environ) // A login may have been renewed since the start.
	known := m.secrets.all()
	if len(known) == 0 {
		return head, nil, nil
	}
	r := &redaction{repo: m.repo, base: base, known: known, masker: m.Masker, onBase: map[string]bool{}}
	head, err = m.repo.Redact(ctx, base, head, func(kind gitexec.TextKind, path string, text []byte) []byte { return r.redact(ctx, kind, path, text) })
	return head, r.leaks, errors.CombineErrors(err, r.err)
}

// A redaction is the state of one call of RedactSecrets.
type redaction struct {
	repo   *gitexec.Repo
	base   events.SHA
	known  SecretNames
	masker *proc.Masker
	// onBase says, of each value that was found, whether the base already contains it. It is then no secret.
	onBase map[string]bool
	leaks  []string
	err    error
}

func (r *redaction) redact(ctx context.Context, kind gitexec.TextKind, path string, text []byte) []byte {
	if !masks(r.masker, text) {
		return text
	}
	place := map[gitexec.TextKind]string{gitexec.TextMessage: "a commit message", gitexec.TextFileName: "the name of "}[kind] + r.masker.String(path)
	var found []string
	for _, value := range slices.Sorted(maps.Keys(r.known)) {
		if one := proc.NewMasker([]string{value}); masks(one, text) && !r.isOnBase(ctx, value, one) {
			found = append(found, value)
			if leak := fmt.Sprintf("%s in %s", r.known[value], place); len(r.leaks) < maxLeaks && !slices.Contains(r.leaks, leak) {
				r.leaks = append(r.leaks, leak)
			}
		}
	}
	return proc.NewMasker(found).Mask(text)
}

func (r *redaction) isOnBase(ctx context.Context, value string, one *proc.Masker) bool {
	if _, checked := r.onBase[value]; !checked && r.err == nil {
		r.onBase[value], r.err = r.repo.CommitContains(ctx, r.base, func(text []byte) bool { return masks(one, text) })
	}
	return r.onBase[value]
}

func masks(masker *proc.Masker, text []byte) bool { return !bytes.Equal(masker.Mask(text), text) }
