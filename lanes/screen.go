package lanes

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

// A screening looks for secrets in one turn's commits.
type screening struct {
	repo  *gitexec.Repo
	base  events.SHA
	known map[string]string
	all   *proc.Masker
	// public says of each value that was met whether the base holds it already.
	public map[string]bool
	leaks  []string
	err    error
}

// screen masks the secrets in a turn's commits, and says where they were. It comes before any ref
// or event names those, so the work can go to the remote and to the next turn, and the secrets cannot.
func (m *Machine) screen(ctx context.Context, base, head events.SHA) (_ events.SHA, leaks []string, err error) {
	m.secrets.addLogins(m.agents.Environ) // One may have been renewed since the start.
	known := m.secrets.byValue()
	if len(known) == 0 {
		return head, nil, nil
	}
	s := &screening{repo: m.Repo, base: base, known: known, all: m.masker, public: map[string]bool{}}
	head, err = m.Repo.Redact(ctx, base, head, func(part gitexec.TextKind, path string, text []byte) []byte { return s.censor(ctx, part, path, text) })
	return head, s.leaks, errors.CombineErrors(err, s.err)
}

func (s *screening) censor(ctx context.Context, part gitexec.TextKind, path string, text []byte) []byte {
	if !masks(s.all, text) {
		return text
	}
	place := map[gitexec.TextKind]string{gitexec.TextMessage: "a commit message", gitexec.TextFileName: "the name of "}[part] + s.all.String(path)
	var found []string
	for _, value := range slices.Sorted(maps.Keys(s.known)) {
		if one := proc.NewMasker([]string{value}); masks(one, text) && !s.isPublic(ctx, value, one) {
			found = append(found, value)
			if leak := fmt.Sprintf("%s in %s", s.known[value], place); len(s.leaks) < maxLeaks && !slices.Contains(s.leaks, leak) {
				s.leaks = append(s.leaks, leak)
			}
		}
	}
	return proc.NewMasker(found).Mask(text)
}

func (s *screening) isPublic(ctx context.Context, value string, one *proc.Masker) bool {
	if _, asked := s.public[value]; !asked && s.err == nil {
		s.public[value], s.err = s.repo.CommitContains(ctx, s.base, func(text []byte) bool { return masks(one, text) })
	}
	return s.public[value]
}

func masks(masker *proc.Masker, text []byte) bool { return !bytes.Equal(masker.Mask(text), text) }
