package bridge

import (
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"landfall/events"
	"landfall/internal/bridge/mockmodel"
	"landfall/internal/proc"
	"landfall/internal/sandbox"
)

func TestEveryProgramIsFullyDescribed(t *testing.T) {
	for _, p := range programs() {
		t.Run(string(p.name), func(t *testing.T) {
			// A field that is added to program is required until it is listed here.
			optional := []string{"journal", "status", "keys"}
			for field, value := range reflect.ValueOf(p).Fields() {
				assert.True(t, !value.IsZero() || slices.Contains(optional, field.Name), "%s is not set", field.Name)
			}
			assert.NotEmpty(t, slices.Concat(p.status, p.keys), "nothing tells whether it has an API key")
			assert.NotEmpty(t, p.renewed.tokens)
			assert.Contains(t, p.howToLogIn, string(p.name))
			for _, glob := range p.protected {
				assert.True(t, doublestar.ValidatePattern(glob), glob)
			}
			_, copied := p.login(nil)
			assert.True(t, filepath.IsLocal(copied), "the copy of the login lies in the private home")
		})
	}
}

func TestNoTwoBridgesShareAName(t *testing.T) {
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(Names()))), len(programs())+1)
}

// The other tests of this package run for the programs that the mock model lists.
func TestTheMockModelServesEveryProgram(t *testing.T) {
	assert.Equal(t, Programs(), mockmodel.Bridges())
}

func TestOnlyAgentsCanBeGivenAProgramsLogin(t *testing.T) {
	eachBridge(t, func(t *testing.T, bridge events.Bridge) {
		env, _ := bareEnviron(t)
		r := newFixture(t, env)
		p, _ := programNamed(bridge)
		login, _ := p.login(env)
		put(t, login, "{}")
		reads := func(kind sandbox.Kind) bool {
			run, err := r.Sandbox.For(sandbox.Access{Kind: kind, Write: []string{r.dir}, Temp: t.TempDir()})
			require.NoError(t, err)
			ran, err := r.Proc.Run(t.Context(), proc.Spec{Args: []string{"cat", login}, Dir: r.dir, Env: run.Env, Confine: run.Rules})
			require.NoError(t, err)
			return ran.Succeeded()
		}
		assert.False(t, reads(sandbox.Agent))
		r.confine(events.Sandbox{Readable: []string{login}})
		assert.True(t, reads(sandbox.Agent))
		assert.False(t, reads(sandbox.Gate))
	})
}
