package lanes

import (
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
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
}

// knownSecrets gathers the secrets that an agent or a gate of this machine could come by.
func (m *Machine) knownSecrets(ctx context.Context, environ []string) *secrets {
	known := &secrets{masker: proc.NewMasker(nil), names: map[string]string{}}
	known.addVariables(environ, "")
	known.addLogins(environ)
	known.add("the forge's token", m.forgeSecrets(ctx, &m.policy))
	if m.config != nil {
		known.add("a secret setting of "+config.Name, m.config.Secrets())
	}
	return known
}

// learnCopiedSecrets reads the files of gate.copy as they are now, since a key may be changed while the fleet runs.
func (m *Machine) learnCopiedSecrets(names []string) {
	for _, name := range names {
		file := filepath.Join(m.Repo.Root, name)
		if info, err := os.Stat(file); err == nil && info.Size() <= maxSettingsFile && settingsFile.MatchString(path.Base(name)) {
			text, _ := os.ReadFile(file) // one that cannot be read is not copied either
			m.secrets.addVariables(proc.Settings(string(text)), " (from "+name+")")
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
			s.masker.Learn(value)
		}
	}
}

func (s *secrets) addVariables(pairs []string, origin string) {
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		s.add("the value of "+name+origin, proc.Secrets([]string{pair}))
	}
}

func (s *secrets) addLogins(environ []string) {
	s.add("an agent program's login", bridge.Secrets(environ))
}

func (s *secrets) byValue() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.names)
}
