package lanes

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/internal/bridge"
	"landfall/internal/config"
	"landfall/internal/proc"
)

// maxLeaks bounds the places that one receipt names.
const maxLeaks = 20

// secrets holds, for each value that must not be stored or shown, what a person knows it by.
type secrets map[string]string

// knownSecrets gathers the secrets that an agent or a gate of this machine could come by.
func (m *Machine) knownSecrets(ctx context.Context, environ []string) secrets {
	known := secrets{}
	known.addVariables(environ, "")
	for _, name := range m.policy.Gate.Copy {
		if strings.Contains(filepath.Base(name), "env") {
			known.addVariables(readEnvFile(filepath.Join(m.Repo.Root, name)), " (from "+name+")")
		}
	}
	known.addLogins(environ)
	known.add("the forge's token", m.forgeSecrets(ctx, &m.policy))
	if m.config != nil {
		known.add("a secret setting of "+config.Name, m.config.Secrets())
	}
	return known
}

// add keeps the first name of each value.
func (s secrets) add(name string, values []string) {
	for _, value := range values {
		if s[value] == "" {
			s[value] = name
		}
	}
}

func (s secrets) addVariables(pairs []string, origin string) {
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		s.add("the value of "+name+origin, proc.Secrets([]string{pair}))
	}
}

func (s secrets) addLogins(environ []string) {
	s.add("an agent program's login", bridge.Secrets(environ))
}

func (s secrets) values() []string { return slices.Sorted(maps.Keys(s)) }

func readEnvFile(path string) (pairs []string) {
	content, _ := os.ReadFile(path)
	for line := range strings.Lines(string(content)) {
		key, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		pairs = append(pairs, strings.TrimSpace(key)+"="+strings.Trim(value, ` "'`))
	}
	return pairs
}

// A screening looks for secrets in one turn's commits.
type screening struct {
	repo  *gitexec.Repo
	base  gitexec.SHA
	known secrets
	all   *proc.Masker
	// public says of each value that was met whether the base holds it already.
	public map[string]bool
	leaks  []string
	err    error
}

// screen masks the secrets in a turn's commits, and says where they were. It comes before any ref
// or event names those, so the work can go to the remote and to the next turn, and the secrets cannot.
func (m *Machine) screen(ctx context.Context, base gitexec.SHA, work gitexec.Harvest) (_ gitexec.Harvest, leaks []string, err error) {
	known := maps.Clone(m.secrets)
	if known.addLogins(m.agents.Environ); len(known) == 0 { // A login may have been renewed since the start.
		return work, nil, nil
	}
	s := &screening{repo: m.Repo, base: base, known: known, all: proc.NewMasker(known.values()), public: map[string]bool{}}
	head, err := m.Repo.Redact(ctx, base, work.Head, func(part gitexec.Part, path string, text []byte) []byte { return s.censor(ctx, part, path, text) })
	if err = errors.CombineErrors(err, s.err); err != nil || head == work.Head {
		return work, nil, err
	}
	commit, err := m.Repo.Commit(ctx, head)
	if err != nil {
		return work, nil, err
	}
	work.Head, work.Tree = head, commit.Tree
	work.Commits, err = m.Repo.Commits(ctx, base, head)
	return work, s.leaks, err
}

func (s *screening) censor(ctx context.Context, part gitexec.Part, path string, text []byte) []byte {
	if !masks(s.all, text) {
		return text
	}
	place := map[gitexec.Part]string{gitexec.PartMessage: "a commit message", gitexec.PartName: "the name of "}[part] + s.all.String(path)
	var found []string
	for _, value := range s.known.values() {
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
		s.public[value], s.err = s.repo.Holds(ctx, s.base, func(text []byte) bool { return masks(one, text) })
	}
	return s.public[value]
}

func masks(masker *proc.Masker, text []byte) bool { return !bytes.Equal(masker.Mask(text), text) }

// leakDefect tells a worker of the secrets that it committed.
func leakDefect(leaks []string) string {
	return "the work commits secrets: " + strings.Join(leaks, "; ") + ". The host has put [masked] in their place in your commits: " +
		"take that out, and have the code read each secret when it runs"
}
