package gitexec

import (
	"context"
	"fmt"
	"strings"

	"github.com/cockroachdb/errors"
)

type version struct{ major, minor int }

// These are the first versions of git with a feature that we rely on or must guard against.
var (
	oldestGit        = version{2, 39}
	namesConfigFiles = version{2, 42} // git var GIT_CONFIG_SYSTEM
	sharesReftable   = version{2, 47} // symref-update, and waiting for the lock on the tables
	hasConfigHooks   = version{2, 54}
)

// parseVersion finds the first version in what git has printed. It is zero if there is none.
func parseVersion(text string) (v version) {
	_, number, _ := strings.Cut(text, "version ")
	_, _ = fmt.Sscanf(number, "%d.%d", &v.major, &v.minor)
	return v
}

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

func (v version) atLeast(other version) bool {
	return v.major > other.major || v.major == other.major && v.minor >= other.minor
}

func (v version) check() error {
	if v.atLeast(oldestGit) {
		return nil
	}
	found := "this git"
	if v.major > 0 {
		found = "git " + v.String()
	}
	return errors.WithHintf(errors.Newf("%s is too old", found), "install git %s or newer", oldestGit)
}

// Version returns git's version.
func (r *Repo) Version(ctx context.Context) (string, error) {
	out, err := r.git(ctx, "version")
	return strings.TrimPrefix(strings.TrimSpace(out), "git version "), err
}
