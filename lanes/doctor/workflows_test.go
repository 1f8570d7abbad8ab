package doctor

import (
	"testing"

	"github.com/cockroachdb/errors"
	"github.com/stretchr/testify/assert"

	"landfall/lanes/lanestest"
)

func TestTheTriggersOfWorkflowsAreChecked(t *testing.T) {
	for _, c := range []struct {
		on, checks, says string
		warns            bool
	}{
		{"pull_request", "[]", "pull requests to next start .github/workflows/ci.yml", false},
		{"[push]", "['test', 'jenkins']", "pull requests to next start", false},
		{"{pull_request: {branches: [main]}}", "[]", "ci.yml will not run for pull requests to next", true},
		{"{push: {branches: ['*']}}", "[]", "ci.yml will not run", true},
		{"{pull_request: {branches: [main]}}", "['test']", "the check test comes from .github/workflows/ci.yml, which does not run", true},
		{"{pull_request: {paths: ['src/**']}}", "['test']", "runs only for some paths", true},
		{"{push: {branches: [main]}}", "[]", "no workflow runs", true},
		{"[push", "[]", "ci.yml cannot be read", true},
	} {
		f, repo, _ := lanestest.NewForgeFleet(t, lanestest.Files{".github/workflows/ci.yml": "jobs: {test: {}}\non: " + c.on},
			"base = 'next'", "forge.trunk = 'main'", "forge.pull_requests = true", "forge.approvers = ['alice']", "forge.checks = "+c.checks)
		d := &doctor{repo: repo.Repo, fleet: f, policy: new(f.Ledger.Policy()), tip: repo.Tip()}
		said, err := d.checkWorkflows(t.Context())
		if err != nil {
			said = err.Error()
		}
		assert.Contains(t, said, c.says)
		assert.Equal(t, c.warns, errors.Is(err, errWarning), said)
	}
}
