package lanes

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/gitexec"
	"landfall/internal/config"
	"landfall/lanes/wholefile"
)

// embedded reports whether the log is in the embedded server, so that no other machine takes part.
func (f *Fleet) embedded() bool { return f.nats.URL == "" }

// connection says where the log is. The answer is remembered, so that the log
// is found when the folder has been renamed, or the config is broken or on another branch.
func (f *Fleet) connection(ctx context.Context) (config.NATS, error) {
	path := filepath.Join(Dir(f.Repo), "connection.json")
	last, known := wholefile.ReadJSON[config.NATS](path)
	if f.config == nil {
		if known {
			return last, nil
		}
		return last, f.configErr
	}
	if !known {
		// A first run that cannot work must leave nothing behind.
		if _, err := f.resolveBase(ctx, &f.config.Policy); err != nil {
			return last, err
		}
		last.Project = projectName(f.Repo.CommonDir)
	}
	now := f.config.NATS
	if now.Project == "" {
		now.Project = last.Project
	}
	for _, file := range []*string{&now.Creds, &now.CA, &now.Cert, &now.Key} {
		*file = f.absolute(*file)
	}
	if known && now == last {
		return now, nil
	}
	return now, wholefile.WriteJSON(path, now)
}

// absolute resolves a path in the config, which may be under ~/ or relative to the repository. An unset one stays so.
func (f *Fleet) absolute(path string) string {
	if underHome, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), underHome)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.Repo.Root, path)
}

// projectName makes a subject token of the repository's name.
func projectName(commonDir string) string {
	name := strings.Trim(strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, strings.ToLower(filepath.Base(strings.TrimSuffix(commonDir, ".git")))), "-")
	if name == "" {
		return "repository"
	}
	return name[:min(len(name), 48)]
}

// checkOurs keeps a repository from the log of another, on a shared server, whose folder has the same name.
func (f *Fleet) checkOurs(ctx context.Context) error {
	tip := f.BaseCommit()
	if f.embedded() || f.config.NATS.Project != "" || tip == "" {
		return nil
	}
	if _, err := f.Repo.Commit(ctx, tip); !errors.Is(err, gitexec.ErrNotFound) {
		return err
	}
	return errors.WithHintf(errors.Mark(errors.Newf(
		"the project %q on this server is at commit %s, which this repository does not have", f.nats.Project, tip.Short()), config.ErrInvalid),
		"set nats.project: to a new name for another repository, or to %q for another clone of the same one", f.nats.Project)
}
