package bridge

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const (
	// minSecret keeps words such as "true" from being masked wherever they occur.
	minSecret = 12
	// statusTimeout bounds a program's own check of its login.
	statusTimeout = 30 * time.Second
)

// LoginSecrets returns the keys and tokens with which the agent programs log in, for masking.
func LoginSecrets(env []string) []string {
	secrets := collect(func(p program) []string { return p.secrets(env) })
	return slices.Compact(slices.Sorted(slices.Values(secrets)))
}

// secrets returns the keys and tokens in a program's login, settings and variables. It skips a file that cannot be
// read: a turn reports that error itself, and cannot leak the content.
func (p program) secrets(user environ) []string {
	path, _ := p.login(user)
	login, _ := os.ReadFile(path)
	settings, _ := p.settings(user)
	return slices.Concat(loginSecrets(login), secretsIn(settings), secretsIn(user.only(p.inherit...).document()))
}

func loginSecrets(login []byte) []string {
	doc, _ := parseStrict(login)
	return secretsIn(doc)
}

func secretsIn(doc document) (secrets []string) {
	leaves(doc, func(key string, value any) {
		named := slices.ContainsFunc([]string{"key", "token", "secret", "password", "authorization", "access", "refresh"}, func(end string) bool {
			return strings.HasSuffix(strings.ToLower(key), end)
		})
		if text, _ := value.(string); named && len(text) >= minSecret && key != "env_key" && key != "last_refresh" {
			secrets = append(secrets, text)
		}
	})
	return secrets
}

// CheckLogin reports whether the agent has a key or a login, as a confined turn would
// find it. It calls no model, so it cannot tell whether the provider accepts them.
func (r *Runner) CheckLogin(ctx context.Context, agent events.Agent) error {
	if missing := CheckInstalled(agent, r.Environ); missing != nil {
		return missing
	}
	if agent.Bridge == events.BridgeCommand {
		return nil
	}
	temp, err := os.MkdirTemp("", "landfall-login-")
	if err != nil {
		return errors.Wrap(err, "making a folder to check the login in")
	}
	defer func() { _ = os.RemoveAll(temp) }()
	agent.Timeout, agent.IdleTimeout = events.Duration(statusTimeout), 0
	s, err := r.newSession(Turn{Agent: agent, Dir: temp, Temp: temp, ReadOnly: true})
	if err != nil {
		return err
	}
	defer s.close()
	found, err := r.hasLogin(ctx, s)
	if err != nil || found {
		return err
	}
	return errors.WithHint(errors.Newf("%s has neither a key nor a login", agent.Bridge), s.program.howToLogIn)
}

func (r *Runner) hasLogin(ctx context.Context, s *session) (bool, error) {
	rec := newRecorder(s.Turn, r.Masker, func() {})
	login, call, err := s.prepare(ctx, rec)
	if err != nil {
		return false, err
	}
	defer login.close()
	spec, err := r.spec(s.Turn, s.start, s.access(call), rec)
	switch {
	case err != nil:
		return false, err
	case call.keyed || environ(spec.Env).anySet(s.program.keys...):
		return true, nil
	case s.program.status == nil:
		return len(loginSecrets(login.synced)) > 0, nil
	}
	spec.Args = slices.Concat([]string{s.binary}, s.program.status)
	ran, err := r.Proc.Run(ctx, spec)
	return ran.Succeeded(), errors.Wrapf(err, "asking %s for its login", s.Agent.Bridge)
}
