package lanes

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"landfall/internal/bridge"
	"landfall/internal/config"
	"landfall/internal/proc"
)

// maxSettingsFile bounds a copied file that is searched for secrets.
const maxSettingsFile = 1 << 20

// settingsFile matches the names of the copied files that are searched. In others, such as
// fixtures, a field called "key" is no secret, and work that used its value would be refused.
var settingsFile = regexp.MustCompile(`(?i)env|secret|credential|^\..*rc$|\.vars$|\.local\b`)

// secrets are the values that must not be stored or shown. They are safe for concurrent use.
type secrets struct {
	masker *proc.Masker

	mu sync.Mutex
	// names holds, for each value, what a person knows it by.
	names map[string]string
	// copied are those of them that came from the files of gate.copy.
	copied map[string]string
}

// knownSecrets gathers the secrets that an agent or a gate of this machine could come by.
func (m *Machine) knownSecrets(ctx context.Context, environ []string) *secrets {
	known := &secrets{masker: proc.NewMasker(nil), names: map[string]string{}, copied: map[string]string{}}
	known.addAll(secretsIn(environ, ""))
	known.addLogins(environ)
	known.add("the forge's token", m.forgeSecrets(ctx, &m.policy))
	if m.config != nil {
		known.add("a secret setting of "+config.FileName, m.config.Secrets())
	}
	return known
}

// learnCopiedSecrets reads the files of gate.copy as they are now, since a key may be changed while the fleet runs.
func (m *Machine) learnCopiedSecrets(names []string) {
	for _, name := range names {
		if !settingsFile.MatchString(path.Base(name)) {
			continue
		}
		file := filepath.Join(m.Repo.Root, name)
		if info, err := os.Stat(file); err == nil && info.Size() <= maxSettingsFile {
			text, _ := os.ReadFile(file) // one that cannot be read is not copied either
			m.secrets.addCopied(secretsIn(proc.ParseSettings(string(text)), " (from "+name+")"))
		}
	}
}

// add keeps the first name of each value.
func (s *secrets) add(name string, values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		if s.names[value] == "" {
			s.names[value] = name
			s.masker.Add(value)
		}
	}
}

// secretsIn returns the first name of each secret value among NAME=value pairs.
func secretsIn(pairs []string, origin string) map[string]string {
	names := map[string]string{}
	for _, pair := range slices.Backward(pairs) {
		name, _, _ := strings.Cut(pair, "=")
		for _, value := range proc.Secrets([]string{pair}) {
			names[value] = "the value of " + name + origin
		}
	}
	return names
}

func (s *secrets) addAll(names map[string]string) {
	for value, name := range names {
		s.add(name, []string{value})
	}
}

func (s *secrets) addCopied(names map[string]string) {
	s.addAll(names)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.copied, names)
}

func (s *secrets) ofCopiedFiles() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.copied)
}

func (s *secrets) addLogins(environ []string) {
	s.add("an agent program's login", bridge.LoginSecrets(environ))
}

func (s *secrets) byValue() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.names)
}
